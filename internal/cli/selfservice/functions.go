package selfservice

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tenon-faas/tenon/internal/cli"
	"github.com/tenon-faas/tenon/internal/console/api"
)

// overview decodes one of the two lists of the console's overview, and also returns the list's JSON as it came.
func (s *session) overview(part string, list any) ([]byte, error) {
	var parts map[string]json.RawMessage
	if _, err := s.call(s.ctx, "GET", "/overview", nil, &parts); err != nil {
		return nil, err
	}
	return parts[part], json.Unmarshal(parts[part], list)
}

func listCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: "List your functions", Args: cobra.NoArgs}
	return define(cmd, func(s *session, _ []string) error {
		var functions []api.Summary
		answer, err := s.overview("functions", &functions)
		if err != nil {
			return err
		}
		return s.result(answer, func() {
			s.table("NAME,LANGUAGE,STATE,ACCESS,METHODS,ROUTE,UPDATED,EXPIRES", each(functions, functionRow),
				"There is no function yet; tenon deploy FILE makes one.")
		})
	})
}

func functionRow(f api.Summary) []string {
	access := "private"
	if f.Public {
		access = "public"
	}
	return []string{
		f.Name, f.Language, f.State, access, strings.Join(f.Methods, ","), f.Route,
		relative(&f.UpdatedAt), relative(f.ExpiresAt),
	}
}

func revisionsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "revisions NAME", Short: "List the versions of a function's code that are kept",
		Args: cobra.ExactArgs(1), ValidArgsFunction: completeFunctions(),
	}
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
	origin := cmp.Or(r.ArchiveFilename, r.SourceType)
	return []string{strconv.Itoa(r.Revision), relative(&r.CreatedAt), origin, strings.Join(notes, ", ")}
}

func rollbackCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "rollback NAME [REVISION]", Short: "Go back to earlier code, by default to the one before",
		Args: cobra.RangeArgs(1, 2), ValidArgsFunction: completeFunctions(),
	}
	return define(cmd, func(s *session, args []string) error {
		number, err := strconv.Atoi(argOr(args, 1, "0"))
		if err != nil {
			return fail(cli.ExitUsage, "the revision is %q; write one of the numbers that tenon revisions %s lists",
				args[1], args[0])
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
		Use: "delete NAME", Short: "Delete a function, with its route, schedules, revisions and logs",
		Args: cobra.ExactArgs(1), ValidArgsFunction: completeFunctions(),
	}
	yes := cmd.Flags().BoolP("yes", "y", false, "do not ask, as when the input is no terminal")
	return define(cmd, func(s *session, args []string) error {
		if err := s.confirm(*yes, fmt.Sprintf("Delete %q, with its revisions and logs?", args[0])); err != nil {
			return err
		}
		return s.delete(functionPath(args[0]), "Deleted "+args[0]+".")
	})
}

func (s *session) delete(path, done string) error {
	answer, err := s.call(s.ctx, "DELETE", path, nil, &api.Deleted{})
	if err != nil {
		return err
	}
	return s.result(answer, func() { s.print("%s", done) })
}
