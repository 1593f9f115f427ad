package migrate

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/tenon-faas/tenon/internal/cli"
	"github.com/tenon-faas/tenon/internal/cli/connect"
)

// exitFindings is the exit code of a report that found something that will not work.
const exitFindings = 3

// NewCommand returns `tenon migrate`.
func NewCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "migrate", Short: "Report what a switch from Fission would break, and make the switch",
		Long: "Read a cluster that runs Fission, " +
			"and report for each namespace what will work under Tenon and what will not.\n" +
			"The exit code is 3 if something will not. It changes nothing without --apply.\n\n" +
			"--apply copies the archives to Tenon's storage, updates the CRDs, carries expiry times over, " +
			"and deletes\n" +
			"Fission's webhooks, pools and builders. It refuses while Fission's executor or timer runs, " +
			"and is safe to run again.\n\n" +
			"docs/operator/fission.md has the steps, there and back.",
	}
	var o options
	var target connect.Flags
	flags := cmd.Flags()
	output := cli.NewChoice("text", "json")
	target.Add(flags)
	apply := flags.Bool("apply", false, "make the changes")
	back := flags.Bool("back", false,
		"go the other way: report on a return to Fission, and with --apply hand it the archives")
	flags.BoolVar(&o.archivesOnly, "archives-only", false,
		"with --apply: only copy the archives, which may be done while Fission runs")
	flags.BoolVar(&o.skipMissing, "skip-missing", false,
		"with --apply: go on without the archives that cannot be copied")
	flags.StringVar(&o.expiryAnnotation, "expiry-annotation", "",
		"the annotation of Functions that says when each is to be deleted")
	flags.StringVar(&o.fissionNamespace, "fission-namespace", "", "Fission's namespace (default where it is found)")
	flags.StringVar(&o.fissionStorageURL, "fission-storage-url", "",
		"Fission's storage service (default a port-forward)")
	flags.StringVar(&o.plansFile, "plans-config", "",
		"a file of plans to judge by (default those of the installed Tenon)")
	flags.StringVar(&o.domain, "domain", "",
		"the domain of the tenants' own hosts (default that of the installed Tenon)")
	flags.VarP(output, "output", "o", "the report's format")
	cmd.Args = cobra.MatchAll(cobra.NoArgs, func(*cobra.Command, []string) error {
		switch {
		case (o.archivesOnly || o.skipMissing) && (!*apply || *back):
			return errors.New("--archives-only and --skip-missing go with --apply, and not with --back")
		case *apply && output.Value != "text":
			return errors.New("--output is for the report; run that without --apply")
		}
		return nil
	})
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx := cmd.Context()
		out := cmd.OutOrStdout()
		cluster, err := target.Connect()
		if err != nil {
			return err
		}
		m, err := readCluster(ctx, cluster, o)
		if err != nil {
			return err
		}
		printf := cli.NewPrintf(out)
		var r *report
		switch {
		case *apply && *back:
			return m.applyBack(ctx, printf)
		case *apply:
			return m.apply(ctx, printf)
		case *back:
			r = m.assessBack()
		default:
			if r, err = m.assess(ctx); err != nil {
				return err
			}
		}
		write := r.writeText
		if output.Value == "json" {
			write = func(out io.Writer) error { return cli.WriteJSON(out, r) }
		}
		if err := write(out); err != nil || r.count(fails) == 0 {
			return err
		}
		return cli.Exit{Code: exitFindings, Err: fmt.Errorf("%s will not work", cli.Counted(r.count(fails), "thing"))}
	}
	return cmd
}
