package selfservice

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/tenon-faas/tenon/internal/cli"
	"github.com/tenon-faas/tenon/internal/console/api"
)

// overview fills in one of the console's two lists, and returns that as it came.
func (s *session) overview(part string, list any) ([]byte, error) {
	var parts map[string]json.RawMessage
	if _, err := s.call(s.ctx, "GET", "/overview", nil, &parts); err != nil {
		return nil, err
	}
	return parts[part], json.Unmarshal(parts[part], list)
}

func listCommand() *cobra.Command {
	return define(&cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: "List your functions", Args: cobra.NoArgs}, func(s *session, _ []string) error {
		var functions []api.Summary
		answer, err := s.overview("functions", &functions)
		if err != nil {
			return err
		}
		return s.result(answer, func() {
			s.table("NAME,LANGUAGE,STATE,ACCESS,METHODS,ROUTE,UPDATED,EXPIRES", each(functions, func(f api.Summary) []string {
				access := map[bool]string{true: "public", false: "private"}[f.Public]
				return []string{f.Name, f.Language, f.State, access, strings.Join(f.Methods, ","), f.Route, relative(&f.UpdatedAt), relative(f.ExpiresAt)}
			}), "There is no function yet; tenon deploy FILE makes one.")
		})
	})
}

func revisionsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "revisions NAME", Short: "List the versions of a function's code that are kept", Args: cobra.ExactArgs(1), ValidArgsFunction: completeFunctions()}
	return define(cmd, func(s *session, args []string) error {
		var revisions []api.Revision
		answer, err := s.call(s.ctx, "GET", functionPath(args[0])+"/revisions", nil, &revisions)
		if err != nil {
			return err
		}
		return s.result(answer, func() { s.table("REVISION,CREATED,SOURCE,NOTE", each(revisions, revisionRow), "") })
	})
}

func revisionRow(r api.Revision) []string {
	var notes []string
	if r.Current {
		notes = append(notes, "current")
	}
	if r.BuildFailed {
		notes = append(notes, "did not build")
	}
	if r.RollbackOf != 0 {
		notes = append(notes, fmt.Sprint("the code of ", r.RollbackOf))
	}
	return []string{strconv.Itoa(r.Revision), relative(&r.CreatedAt), cmp.Or(r.ArchiveFilename, r.SourceType), strings.Join(notes, ", ")}
}

func rollbackCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "rollback NAME [REVISION]", Short: "Go back to earlier code, by default to the one before", Args: cobra.RangeArgs(1, 2), ValidArgsFunction: completeFunctions(),
	}
	return define(cmd, func(s *session, args []string) error {
		number, err := strconv.Atoi(append(args, "0")[1])
		if err != nil {
			return fail(cli.ExitUsage, "the revision is %q; write one of the numbers that tenon revisions %s lists", args[1], args[0])
		}
		var f api.Updated
		answer, err := s.call(s.ctx, "POST", functionPath(args[0])+"/rollback", api.Rollback{Revision: number}, &f)
		if err != nil {
			return err
		}
		return s.finish("Rolled back", answer, f)
	})
}

func deleteCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "delete NAME", Short: "Delete a function, with its route, schedules, revisions and logs", Args: cobra.ExactArgs(1), ValidArgsFunction: completeFunctions(),
	}
	yes := cmd.Flags().BoolP("yes", "y", false, "do not ask, as when the input is no terminal")
	return define(cmd, func(s *session, args []string) error {
		if err := s.confirm(*yes, fmt.Sprintf("Delete %q, with its revisions and logs?", args[0])); err != nil {
			return err
		}
		return s.delete(functionPath(args[0]), "Deleted "+args[0]+".")
	})
}

// confirm asks before something is deleted, if there is a terminal to ask at.
func (s *session) confirm(yes bool, question string) error {
	fd, ok := terminal(s.in)
	if yes || !ok {
		return nil
	}
	reply, err := s.ask(fd, func(t *term.Terminal) (string, error) {
		t.SetPrompt(question + " [y/N] ")
		return t.ReadLine()
	})
	if !strings.HasPrefix(strings.ToLower(reply), "y") {
		return cmp.Or(err, errors.New("nothing was deleted"))
	}
	return nil
}

func (s *session) delete(path, done string) error {
	answer, err := s.call(s.ctx, "DELETE", path, nil, &api.Deleted{})
	if err != nil {
		return err
	}
	return s.result(answer, func() { s.print("%s", done) })
}
