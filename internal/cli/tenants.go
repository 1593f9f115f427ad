package cli

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/console/admin"
	"github.com/tenon-faas/tenon/internal/tenant"
)

const watchPeriod = 250 * time.Millisecond

type tenantsOptions struct {
	client func() (admin.Client, error)
	phase  string
	output *Choice
	watch  bool
}

func newTenantsCommand() *cobra.Command {
	o := &tenantsOptions{output: NewChoice("table", "json")}
	cmd := &cobra.Command{
		Use: "tenants", Short: "List the tenants and their phases", Args: cobra.NoArgs,
		Long: "List the tenants and their phases.\n\n" +
			"It needs $TENON_ADMIN_URL and $TENON_ADMIN_TOKEN, which `source .tenon/env` sets.",
		RunE: func(cmd *cobra.Command, _ []string) error { return o.list(cmd) },
	}
	o.client = AdminClient(cmd)
	cmd.Flags().VarP(o.output, "output", "o", "the format")
	cmd.Flags().BoolVarP(&o.watch, "watch", "w", false, "go on, and print each tenant that changes")
	cmd.Flags().StringVar(&o.phase, "phase", "", "list only the tenants in this phase")
	cmd.AddCommand(&cobra.Command{
		Use: "token NAME", Short: "Print a tenant's token", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return o.token(cmd, args[0]) },
	})
	cmd.AddCommand(o.changeCommands()...)
	return cmd
}

func (o *tenantsOptions) token(cmd *cobra.Command, name string) error {
	client, err := o.client()
	if err != nil {
		return err
	}
	token, err := client.TenantToken(cmd.Context(), name)
	if err == nil {
		_, err = fmt.Fprintln(cmd.OutOrStdout(), token)
	}
	return err
}

func (o *tenantsOptions) list(cmd *cobra.Command) error {
	client, err := o.client()
	if err != nil {
		return err
	}
	var out printer = &tablePrinter{out: cmd.OutOrStdout()}
	if o.output.Value == "json" {
		out = jsonPrinter{out: cmd.OutOrStdout(), lines: o.watch}
	}
	var shown []tenant.Status
	for ctx := cmd.Context(); ; {
		tenants, err := client.List(ctx, o.phase)
		if o.watch && errors.Is(ctx.Err(), context.Canceled) {
			return nil
		}
		if err != nil {
			return err
		}
		if err := out.print(changes(shown, tenants, o.phase == "")); err != nil || !o.watch {
			return err
		}
		shown = tenants
		lifecycle.Sleep(ctx, watchPeriod)
	}
}

// changes returns the tenants whose status differs between two listings. If reportMissing is set, a tenant that has
// left the list, as happens when its namespace is deleted, is returned with the phase Removed.
func changes(before, now []tenant.Status, reportMissing bool) []tenant.Status {
	earlier := make(map[string]tenant.Status, len(before))
	for _, t := range before {
		earlier[t.Name] = t
	}
	changed := []tenant.Status{}
	for _, t := range now {
		was := earlier[t.Name]
		was.RetryAt = t.RetryAt // a new time for the next retry is not worth a row
		if !reflect.DeepEqual(was, t) {
			changed = append(changed, t)
		}
		delete(earlier, t.Name)
	}
	for _, t := range before {
		if _, left := earlier[t.Name]; left && reportMissing && t.Phase != tenant.Removed {
			t.Phase, t.ChangedAt, t.Parts = tenant.Removed, time.Now().UTC(), []tenant.PartStatus{}
			changed = append(changed, t)
		}
	}
	return changed
}
