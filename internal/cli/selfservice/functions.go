package selfservice

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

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
	return []string{
		f.Name, f.Language, f.State, accessWord(f.Public), strings.Join(f.Methods, ","), f.Route,
		relative(&f.UpdatedAt), relative(f.ExpiresAt),
	}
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
