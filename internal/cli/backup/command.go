package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/tenon-faas/tenon/internal/cli"
	"github.com/tenon-faas/tenon/internal/cli/connect"
	"github.com/tenon-faas/tenon/internal/console/records"
)

const recordsNote = "Usage, the audit trail and stored calls are carried; logs are not."

// NewExportCommand returns `tenon export`.
func NewExportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export FILE [TENANT...]",
		Short: "Write tenants, with their code and secrets, to a file", Args: cobra.MinimumNArgs(1),
		Long: "Write tenants to a zip, for tenon import: all of them, or those that are named. " +
			"FILE may be - for the standard output.\n\n" +
			"The file holds their Secrets, unencrypted. " + recordsNote,
	}
	var flags connect.Flags
	flags.Add(cmd.Flags())
	force := cmd.Flags().Bool("force", false, "replace FILE if it exists")
	noRecords := cmd.Flags().Bool("no-records", false, "leave out "+whatRecords)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		path := args[0]
		if out, ok := cmd.OutOrStdout().(*os.File); ok && path == "-" && term.IsTerminal(int(out.Fd())) {
			return errors.New("an export is a zip; name a file, or pipe it to a program")
		}
		inst, err := openInstallation(cmd.Context(), &flags, cmd.ErrOrStderr())
		if err != nil {
			return err
		}
		inst.skipRecords = *noRecords
		var written *manifest
		export := func(to io.Writer) (err error) {
			written, err = inst.export(cmd.Context(), to, args[1:])
			return err
		}
		if path == "-" {
			err = buffered(cmd.OutOrStdout(), export)
		} else {
			err = writeAtomically(path, *force, export)
		}
		if err == nil {
			inst.printf("Exported %s. The file holds their Secrets, unencrypted.", totals(written.Tenants))
		}
		return err
	}
	return cmd
}

// NewImportCommand returns `tenon import`.
func NewImportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "import FILE [TENANT...]", Short: "Bring tenants back from an export", Args: cobra.MinimumNArgs(1),
		Long: "Bring tenants back from a file of tenon export: all of them, or those that are named. " +
			"FILE may be - for the standard input.\n\n" +
			"It checks the whole file and compares it with the installation before it changes anything. It deletes\n" +
			"nothing, and is safe to run again. " + recordsNote,
	}
	var flags connect.Flags
	flags.Add(cmd.Flags())
	i := &importer{}
	onConflict := cli.NewChoice(refuse, keep, replace)
	cmd.Flags().Var(onConflict, "on-conflict", "what to do about an object that exists and differs")
	cmd.Flags().BoolVar(&i.dryRun, "dry-run", false, "say what would be done, and change nothing")
	cmd.Flags().DurationVar(&i.waitTimeout, "wait", time.Minute,
		"how long to wait for new tenants to be served; 0 does not")
	check := cmd.Flags().Bool("check", false, "only check the file and list its tenants, with no installation")
	noRecords := cmd.Flags().Bool("no-records", false, "leave out "+whatRecords)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		input, size, err := openInput(args[0], cmd.InOrStdin())
		if err != nil {
			return err
		}
		defer input.Close()
		if i.file, err = readFile(input, size); err != nil {
			return fmt.Errorf("%s: %s", args[0], cli.PlainText(err.Error()))
		}
		tenants, err := i.file.pick(args[1:])
		if err != nil {
			return err
		}
		if *check {
			printContents(cli.NewPrintf(cmd.OutOrStdout()), i.file, tenants)
			return nil
		}
		if i.installation, err = openInstallation(cmd.Context(), &flags, cmd.OutOrStdout()); err != nil {
			return err
		}
		i.onConflict = onConflict.Value
		i.skipRecords = *noRecords
		i.everything = len(args) == 1
		switch err := i.run(cmd.Context(), tenants); {
		case err != nil:
			return err
		case i.dryRun:
			i.printf("This was a dry run: nothing was changed.")
		default:
			i.printf("Imported %s.", cli.Counted(len(tenants), "tenant"))
		}
		return nil
	}
	return cmd
}

func printContents(printf cli.Printf, f *exportFile, tenants []tenantEntry) {
	for _, e := range tenants {
		printf("%s: %s, %s", e.Name, cli.Counted(e.Objects, "object"), cli.Counted(len(e.Archives), "archive"))
	}
	printf("The export is whole: %s. Tenon %s wrote it at %s.",
		totals(f.Tenants), f.Tenon, f.CreatedAt.Format(time.RFC3339))
}

func totals(tenants []tenantEntry) string {
	objects := 0
	archives := map[string]bool{}
	for _, e := range tenants {
		objects += e.Objects
		for id := range e.Archives {
			archives[id] = true
		}
	}
	return fmt.Sprintf("%s, with %s and %s",
		cli.Counted(len(tenants), "tenant"), cli.Counted(objects, "object"), cli.Counted(len(archives), "archive"))
}

func openInstallation(ctx context.Context, flags *connect.Flags, out io.Writer) (installation, error) {
	target, err := flags.Connect()
	if err != nil {
		return installation{}, err
	}
	archives, err := target.Storage(ctx)
	return installation{
		client: target.Client, archives: archives, records: records.Client{URL: archives.URL},
		printf: cli.NewPrintf(out),
	}, err
}
