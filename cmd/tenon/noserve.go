//go:build noserve

package main

import (
	"errors"

	"github.com/spf13/cobra"
)

// newServeCommand returns a stub. The container image is built with the tag noserve, since it is half the size without
// the embedded API server.
func newServeCommand() *cobra.Command {
	return &cobra.Command{
		Use: "serve", Hidden: true, DisableFlagParsing: true,
		RunE: func(*cobra.Command, []string) error {
			return errors.New("this build is for clusters, and has no API server of its own; " +
				"use a release binary, or go install")
		},
	}
}
