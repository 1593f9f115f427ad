// Package cli holds the commands that people type.
package cli

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/tenon-faas/tenon/internal/version"
)

// The exit codes.
const (
	exitFailure = 1
	exitUsage   = 2
)

// Main runs the command line, and returns its exit code. commands are those
// that would make this package slow to compile.
func Main(commands ...*cobra.Command) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once

	parsed := false
	root := &cobra.Command{
		Use: "tenon", Short: "Tenon runs functions for many tenants", Version: version.Get().Version,
		SilenceErrors: true, SilenceUsage: true,
		PersistentPreRun: func(*cobra.Command, []string) { parsed = true },
	}
	root.AddCommand(append(commands, newTenantsCommand(), newVersionCommand())...)
	command, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return 0
	case !parsed:
		fmt.Fprintf(os.Stderr, "tenon: %v\nRun '%s --help' for usage.\n", err, command.CommandPath())
		return exitUsage
	}
	fmt.Fprintln(os.Stderr, "tenon:", err)
	return exitFailure
}

func newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print the version", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintln(cmd.OutOrStdout(), "tenon", version.Get().Version)
			return err
		},
	}
}
