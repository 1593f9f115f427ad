package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/tenon-faas/tenon/internal/console/admin"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// changeCommands returns the subcommands that change a tenant.
func (o *tenantsOptions) changeCommands() []*cobra.Command {
	suspend := func(ctx context.Context, c admin.Client, args []string) (tenant.Status, error) {
		return c.Suspend(ctx, args[0])
	}
	resume := func(ctx context.Context, c admin.Client, args []string) (tenant.Status, error) {
		return c.Resume(ctx, args[0])
	}
	setPlan := func(ctx context.Context, c admin.Client, args []string) (tenant.Status, error) {
		return c.SetPlan(ctx, args[0], args[1])
	}
	return []*cobra.Command{
		o.changeCommand("suspend NAME", "Have a tenant run nothing, and keep all that it has", 1, suspend),
		o.changeCommand("resume NAME", "Serve a suspended tenant again", 1, resume),
		o.changeCommand("plan NAME PLAN", "Move a tenant to another plan", 2, setPlan),
	}
}

type tenantChange func(ctx context.Context, c admin.Client, args []string) (tenant.Status, error)

// changeCommand returns a command that applies change, and prints the tenant's resulting status.
func (o *tenantsOptions) changeCommand(use, short string, argCount int, change tenantChange) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.ExactArgs(argCount)}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		client, err := o.client()
		if err != nil {
			return err
		}
		status, err := change(cmd.Context(), client, args)
		if err != nil {
			return err
		}
		table := &tablePrinter{out: cmd.OutOrStdout()}
		return table.print([]tenant.Status{status})
	}
	return cmd
}
