// Package cli is the root of the tenon command. It holds the operator's commands that use the admin API, and the
// flags, output helpers and exit codes that the commands in its subpackages share.
//
// Every command exits with ExitUsage for a wrong command line, and with ExitFailure or a code of its own otherwise.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/tenon-faas/tenon/internal/base/version"
)

// The exit codes of every command.
const (
	ExitFailure = 1
	ExitUsage   = 2
)

// Exit is an error that has an exit code of its own.
type Exit struct {
	Code int
	Err  error
}

func (e Exit) Error() string { return e.Err.Error() }

func (e Exit) Unwrap() error { return e.Err }

// Main runs the command line, and returns its exit code. The caller passes in the commands for tenants, for the
// operator and for the chart's roles, because importing them here would make this package slow to compile.
func Main(tenants, operators, roles []*cobra.Command) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once

	parsed := false
	root := &cobra.Command{
		Use: "tenon", Short: "Tenon runs functions for many tenants", Version: version.Get().Version,
		Example: `  tenon serve --example    # run Tenon on this machine, and then, in another terminal:
  tenon login --token my-demo-login
  tenon deploy hello.py
  tenon invoke hello`,
		SilenceErrors: true, SilenceUsage: true,
		PersistentPreRun: func(*cobra.Command, []string) { parsed = true },
	}
	addGroup(root, "For a tenant:", tenants)
	addGroup(root, "For the operator:", append(operators, newTenantsCommand()))
	addGroup(root, "For the Helm chart, which runs these on a cluster:", roles)
	root.AddCommand(newVersionCommand())
	command, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return 0
	case !parsed:
		fmt.Fprintf(os.Stderr, "tenon: %v\nRun '%s --help' for usage.\n", err, command.CommandPath())
		return ExitUsage
	}
	fmt.Fprintln(os.Stderr, "tenon:", err)
	if exit, ok := errors.AsType[Exit](err); ok {
		return exit.Code
	}
	return ExitFailure
}

func addGroup(root *cobra.Command, title string, commands []*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, command := range commands {
		command.GroupID = title
		root.AddCommand(command)
	}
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
