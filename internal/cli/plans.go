package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

// NewPlansCommand returns `tenon plans`.
func NewPlansCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "plans", Short: "List the plans in force, and say why newer ones were refused", Args: cobra.NoArgs,
	}
	connect := AdminClient(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		client, err := connect()
		if err != nil {
			return err
		}
		state, err := client.Plans(cmd.Context())
		if err != nil {
			return err
		}
		_, err = fmt.Fprintln(cmd.OutOrStdout(), strings.Join(state.Plans, "\n"))
		if state.Error != "" {
			return fmt.Errorf("these are the last good plans; newer ones were refused: %s", state.Error)
		}
		return err
	}
	cmd.AddCommand(&cobra.Command{
		Use: "check FILE", Short: "Check a file of plans, with no server", Args: cobra.ExactArgs(1), RunE: checkPlans,
	})
	return cmd
}

func checkPlans(cmd *cobra.Command, args []string) error {
	file, err := plan.ReadFile(args[0])
	if err != nil {
		return err
	}
	plans := tenant.NewPlans(plan.Builtin(0))
	if err := plans.Load(file); err != nil {
		return fmt.Errorf("%s: %w", args[0], err)
	}
	_, err = fmt.Fprintln(cmd.OutOrStdout(), strings.Join(plans.Names(), "\n"))
	return err
}
