// Tenon runs functions for many tenants. See `tenon --help`.
package main

import (
	"os"

	"github.com/tenon-faas/tenon/internal/cli"
	"github.com/tenon-faas/tenon/internal/doctor"
)

func main() {
	os.Exit(cli.Main(newServeCommand(), newControllerCommand(), newRouterCommand(), newStorageCommand(), doctor.NewCommand()))
}
