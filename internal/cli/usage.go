package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/url"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenon-faas/tenon/internal/record/usage"
)

const usageTimeout = 5 * time.Minute

// NewUsageCommand returns `tenon usage`, which shows the operator the usage of all tenants, and a tenant its own.
func NewUsageCommand(asTenant Opener) *cobra.Command {
	cmd := &cobra.Command{
		Use: "usage", Short: "Show calls, GB-seconds, CPU seconds and their cost", Args: cobra.NoArgs,
		Long: "Show calls, GB-seconds, CPU seconds and their cost: " +
			"every tenant's with $TENON_ADMIN_TOKEN, and else your own.\n\n" +
			"A time is a month (2026-03), a date (2026-03-01), a time (2026-03-01T09:30:00Z) or a while ago " +
			"(90m, 7d). Months and dates are in UTC.",
		Example: "  tenon usage --from 2026-03 --to 2026-04 -o csv\n" +
			"  tenon usage --from 1h --by minute --function hello\n" +
			"  tenon usage --from 5m --per tenant --sort cpu",
	}
	flags := cmd.Flags()
	output, by, per := NewChoice("table", "csv", "json"), NewChoice(usage.Periods()...), NewChoice("function", "tenant")
	flags.String("from", "", "the first minute (default: the start of this month)")
	flags.String("to", "", "the minute after the last (default: the start of the next month)")
	flags.String("tenant", "", "only this namespace")
	flags.String("function", "", "only this function")
	flags.Var(by, "by", "the period of a row")
	flags.Var(per, "per", "what a row is of")
	flags.Var(NewChoice(string(usage.ByName), string(usage.ByCPU)), "sort", "the order of a period's rows")
	flags.VarP(output, "output", "o", "the format")
	open := OperatorOrTenant(cmd, asTenant)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		params := url.Values{}
		for _, name := range []string{"from", "to", "tenant", "function", "by", "per", "sort"} {
			if flags.Changed(name) {
				params.Set(name, flags.Lookup(name).Value.String())
			}
		}
		if _, err := usage.ParseQuery(params, time.Now()); err != nil {
			return Exit{ExitUsage, err}
		}
		report, err := fetchUsage(cmd.Context(), open, params)
		if err != nil {
			return err
		}
		return printUsage(cmd.OutOrStdout(), report, output.Value)
	}
	return cmd
}

func fetchUsage(ctx context.Context, open Opener, params url.Values) (report usage.Report, err error) {
	ctx, cancel := context.WithTimeout(ctx, usageTimeout)
	defer cancel()
	body, err := open(ctx, "/usage?"+params.Encode())
	if err != nil {
		return report, err
	}
	defer body.Close()
	err = json.NewDecoder(body).Decode(&report)
	return report, err
}

func printUsage(out io.Writer, report usage.Report, format string) error {
	switch {
	case format == "csv":
		return report.WriteCSV(out)
	case format == "json":
		return WriteJSON(out, report)
	case len(report.Rows) == 0:
		_, err := fmt.Fprintf(out, "No calls from %s to %s.\n",
			report.From.Format(time.RFC3339), report.To.Format(time.RFC3339))
		return err
	}
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	line := func(names string, c usage.Counts, costs map[string]float64) {
		var cost []string
		for _, currency := range slices.Sorted(maps.Keys(costs)) {
			if currency != "" {
				cost = append(cost, fmt.Sprintf("%.4f %s", costs[currency], currency))
			}
		}
		cpu := "-" // none was measured, as on a cluster
		if c.CPUMicroseconds > 0 {
			cpu = fmt.Sprintf("%.3f", c.CPUSeconds())
		}
		_, _ = fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%.3f\t%.3f\t%s\t%d\t%s\n", // an error stays until Flush
			names, c.Calls, c.Errors, c.ColdStarts, float64(c.Microseconds)/1e6, c.GBSeconds(), cpu, c.BytesOut,
			cmp.Or(strings.Join(cost, " + "), "-"))
	}
	const header = "FROM (UTC)\tTENANT\tFUNCTION\tPLAN\tCALLS\tERRORS\tCOLD\t" +
		"SECONDS\tGB-SECONDS\tCPU-SECONDS\tBYTES OUT\tCOST"
	_, _ = fmt.Fprintln(table, header)
	for _, row := range report.Rows {
		names := []string{row.Start.Format("2006-01-02 15:04"), row.Tenant, cmp.Or(row.Function, "-"), row.Plan}
		line(strings.Join(names, "\t"), row.Counts, map[string]float64{row.Currency: row.Cost})
	}
	line("total\t\t\t", report.Total, report.Cost)
	return table.Flush()
}
