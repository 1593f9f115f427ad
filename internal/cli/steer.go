package cli

import (
	"github.com/spf13/cobra"

	"github.com/tenon-faas/tenon/internal/console/admin"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// steerCommands change a tenant, and print it as it is then.
func (o *tenantsOptions) steerCommands() []*cobra.Command {
	command := func(use, short string, args int, change func(*cobra.Command, admin.Client, []string) (tenant.Status, error)) *cobra.Command {
		return &cobra.Command{Use: use, Short: short, Args: cobra.ExactArgs(args), RunE: func(cmd *cobra.Command, args []string) error {
			client, err := o.client()
			if err != nil {
				return err
			}
			status, err := change(cmd, client, args)
			if err != nil {
				return err
			}
			return (&tablePrinter{out: cmd.OutOrStdout()}).print([]tenant.Status{status})
		}}
	}
	return []*cobra.Command{
		command("suspend NAME", "Have a tenant run nothing, and keep all that it has", 1, func(cmd *cobra.Command, c admin.Client, args []string) (tenant.Status, error) {
			return c.Suspend(cmd.Context(), args[0])
		}),
		command("resume NAME", "Serve a suspended tenant again", 1, func(cmd *cobra.Command, c admin.Client, args []string) (tenant.Status, error) {
			return c.Resume(cmd.Context(), args[0])
		}),
		command("plan NAME PLAN", "Move a tenant to another plan", 2, func(cmd *cobra.Command, c admin.Client, args []string) (tenant.Status, error) {
			return c.SetPlan(cmd.Context(), args[0], args[1])
		}),
	}
}
