package cli

import (
	"cmp"
	"fmt"
	"io"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/tenon-faas/tenon/internal/console/admin"
)

// NewWorkersCommand returns `tenon workers`.
func NewWorkersCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "workers", Short: "List a cluster's workers, and what they hold", Args: cobra.NoArgs}
	connect := AdminClient(cmd)
	output := NewChoice("table", "json")
	cmd.Flags().VarP(output, "output", "o", "the format")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		client, err := connect()
		if err != nil {
			return err
		}
		groups, err := client.Workers(cmd.Context())
		switch {
		case err != nil:
			return err
		case output.Value == "json":
			return WriteJSON(cmd.OutOrStdout(), groups)
		}
		return printWorkers(cmd.OutOrStdout(), groups)
	}
	return cmd
}

func printWorkers(out io.Writer, groups []admin.WorkerGroup) error {
	if len(groups) == 0 {
		_, err := fmt.Fprintln(out, "There are no workers.")
		return err
	}
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	_, _ = fmt.Fprintln(table, "LANGUAGE\tNAME\tNODE\tSTATE\tINSTANCES\tPAUSED\tMEMORY\tPROBLEM")
	for _, group := range groups {
		if len(group.Workers) == 0 {
			_, _ = fmt.Fprintf(table, "%s\t-\t-\t-\t-\t-\t-\tno worker yet\n", group.Language)
		}
		for _, w := range group.Workers {
			_, _ = fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%d/%d\t%d\t%d/%d MiB\t%s\n",
				group.Language, w.Name, cmp.Or(w.Node, "-"), w.State, w.Instances, w.MaxInstances, w.Paused,
				w.Memory>>20, w.MaxMemory>>20, PlainText(w.Problem))
		}
	}
	return table.Flush()
}
