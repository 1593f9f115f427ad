// Package selfservice holds a tenant's commands, which need only a token and the console's URL.
//
// Results go to standard output, and all that is only for a person to standard error.
package selfservice

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/tenon-faas/tenon/internal/cli"
	"github.com/tenon-faas/tenon/internal/console/api"
)

// Commands returns them all.
func Commands() []*cobra.Command {
	return []*cobra.Command{
		loginCommand(), logoutCommand(), deployCommand(), invokeCommand(), callsCommand(), logsCommand(), listCommand(), setCommand(),
		revisionsCommand(), rollbackCommand(), deleteCommand(), scheduleCommand(), secretCommand(), keyCommand(), quotaCommand(), auditCommand(),
	}
}

// session is one run of a command.
type session struct {
	*client
	ctx       context.Context
	in        io.Reader
	out, side io.Writer
	json      bool
}

// define gives cmd the flag --output, and a session that is signed in.
func define(cmd *cobra.Command, run func(s *session, args []string) error) *cobra.Command {
	return defineOpen(cmd, func(s *session, args []string) (err error) {
		if s.client, err = savedClient(); err != nil {
			return err
		}
		return run(s, args)
	})
}

// defineOpen gives a session with no client.
func defineOpen(cmd *cobra.Command, run func(s *session, args []string) error) *cobra.Command {
	format := cli.NewChoice("text", "json")
	cmd.Flags().SortFlags = false
	cmd.Flags().VarP(format, "output", "o", "the format")
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(format.Allowed, cobra.ShellCompDirectiveNoFileComp))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return run(&session{ctx: cmd.Context(), in: cmd.InOrStdin(), out: cmd.OutOrStdout(), side: cmd.ErrOrStderr(), json: format.Value == "json"}, args)
	}
	return cmd
}

// group refuses a word that is none of its commands, where cobra would show the help and succeed.
func group(use, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	cmd.AddCommand(commands...)
	return cmd
}

// result prints the console's own answer as JSON, or else has text print it.
func (s *session) result(answer []byte, text func()) error {
	if !s.json {
		text()
		return nil
	}
	var indented bytes.Buffer
	if err := json.Indent(&indented, answer, "", "  "); err != nil {
		return err
	}
	_, err := fmt.Fprintln(s.out, strings.TrimSpace(indented.String()))
	return err
}

func (s *session) print(format string, args ...any) {
	_, _ = fmt.Fprintln(s.out, printable(fmt.Sprintf(format, args...)))
}

func (s *session) note(format string, args ...any) {
	_, _ = fmt.Fprintln(s.side, printable(fmt.Sprintf(format, args...)))
}

// table prints rows under a heading, or else the hint.
func (s *session) table(heading string, rows [][]string, hint string) {
	if len(rows) == 0 {
		s.note("%s", hint)
		return
	}
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
	for _, row := range append([][]string{strings.Split(heading, ",")}, rows...) {
		for i, cell := range row {
			row[i] = printable(strings.Join(strings.Fields(cell), " "))
		}
		_, _ = fmt.Fprintln(w, strings.Join(row, "\t"))
	}
	_ = w.Flush()
	for line := range strings.Lines(text.String()) {
		s.print("%s", strings.TrimRight(line, " \n"))
	}
}

// printable keeps what a function has printed from steering the terminal.
func printable(text string) string {
	var clean strings.Builder
	for _, r := range strings.ReplaceAll(text, "\r\n", "\n") {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			fmt.Fprintf(&clean, `\x%02x`, r)
		} else {
			clean.WriteRune(r)
		}
	}
	return clean.String()
}

// relative takes a time that may be nil.
func relative(t *time.Time) string {
	switch {
	case t == nil:
		return "-"
	case t.After(time.Now()):
		return "in " + duration.HumanDuration(time.Until(*t))
	}
	return duration.HumanDuration(time.Since(*t)) + " ago"
}

// complete offers, for the first argument, the names that the console has at path.
func complete[T any](path string, names func(T) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
		var answer T
		if c, err := savedClient(); err == nil && len(args) == 0 {
			ctx, cancel := context.WithTimeout(cmd.Context(), 3*time.Second)
			defer cancel()
			_, _ = c.call(ctx, "GET", path, nil, &answer)
		}
		return names(answer), cobra.ShellCompDirectiveNoFileComp
	}
}

func completeFunctions() cobra.CompletionFunc {
	return complete("/overview", func(o api.Overview) []string {
		return each(o.Functions, func(f api.Summary) string { return f.Name })
	})
}

func each[From, To any](items []From, convert func(From) To) (converted []To) {
	for _, item := range items {
		converted = append(converted, convert(item))
	}
	return converted
}
