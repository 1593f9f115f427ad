// Package selfservice holds a tenant's commands, which need only a token and the console's URL.
//
// Results go to standard output. Whatever is only for a person goes to standard error, so that a script can read the
// results.
package selfservice

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"github.com/tenon-faas/tenon/internal/cli"
)

// Commands returns all of a tenant's commands.
func Commands() []*cobra.Command {
	return []*cobra.Command{
		loginCommand(), logoutCommand(), deployCommand(), invokeCommand(), callsCommand(), logsCommand(),
		requestsCommand(),
		listCommand(), setCommand(), revisionsCommand(), rollbackCommand(), deleteCommand(),
		initCommand(), applyCommand(), pullCommand(), schemaCommand(),
		stageCommand(), promoteCommand(), rolloutCommand(),
		scheduleCommand(), secretCommand(), keyCommand(), quotaCommand(), auditCommand(),
	}
}

// session is one run of a command.
type session struct {
	*client
	ctx context.Context
	in  io.Reader
	// out is standard output, for results. errOut is standard error, for notes and prompts.
	out, errOut io.Writer
	json        bool
}

// define gives cmd the flag --output, and makes it call run with a session that is signed in.
func define(cmd *cobra.Command, run func(s *session, args []string) error) *cobra.Command {
	return defineSignedOut(cmd, func(s *session, args []string) (err error) {
		if s.client, err = savedClient(); err != nil {
			return err
		}
		return run(s, args)
	})
}

// defineSignedOut is define for a command that needs no saved login. Its session has no client.
func defineSignedOut(cmd *cobra.Command, run func(s *session, args []string) error) *cobra.Command {
	format := cli.NewChoice("text", "json")
	cmd.Flags().SortFlags = false
	cmd.Flags().VarP(format, "output", "o", "the format")
	completeFlag(cmd, "output", format.Allowed)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return run(&session{
			ctx: cmd.Context(), in: cmd.InOrStdin(), out: cmd.OutOrStdout(), errOut: cmd.ErrOrStderr(),
			json: format.Value == "json",
		}, args)
	}
	return cmd
}

// group returns a command that only holds others. It refuses an unknown subcommand, for which cobra would show the help
// and succeed.
func group(use, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	cmd.AddCommand(commands...)
	return cmd
}

// each converts every item.
func each[From, To any](items []From, convert func(From) To) (converted []To) {
	for _, item := range items {
		converted = append(converted, convert(item))
	}
	return converted
}

// argOr returns an optional argument, or its default.
func argOr(args []string, index int, otherwise string) string {
	if index < len(args) {
		return args[index]
	}
	return otherwise
}
