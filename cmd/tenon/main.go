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
	tenants := append(selfservice.Commands(), cli.NewUsageCommand(selfservice.Open))
	operators := []*cobra.Command{
		newServeCommand(), doctor.NewCommand(), cli.NewPlansCommand(), migrate.NewCommand(), transfer.NewExportCommand(), transfer.NewImportCommand(),
		cli.NewHooksCommand(),
	}
	roles := []*cobra.Command{newControllerCommand(), newRouterCommand(), newConsoleCommand(), newStorageCommand()}
	os.Exit(cli.Main(tenants, operators, roles))
}
