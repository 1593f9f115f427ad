// Tenon runs functions for many tenants. See `tenon --help`.
package main

import (
	"os"
	_ "time/tzdata" // for CRON_TZ, where the machine has no zones

	"github.com/spf13/cobra"

	"github.com/tenon-faas/tenon/internal/cli"
	"github.com/tenon-faas/tenon/internal/cli/selfservice"
	"github.com/tenon-faas/tenon/internal/doctor"
	"github.com/tenon-faas/tenon/internal/migrate"
	"github.com/tenon-faas/tenon/internal/transfer"
)

func main() {
	os.Exit(cli.Main(append(selfservice.Commands(), cli.NewUsageCommand(selfservice.Open)), []*cobra.Command{
		newServeCommand(), newControllerCommand(), newRouterCommand(), newConsoleCommand(), newStorageCommand(), doctor.NewCommand(), cli.NewPlansCommand(),
		migrate.NewCommand(), transfer.NewExportCommand(), transfer.NewImportCommand(),
	}))
}
