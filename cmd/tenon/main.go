// Tenon runs functions for many tenants. See `tenon --help`.
package main

import (
	"os"

	"github.com/tenon-faas/tenon/internal/cli"
)

func main() {
	os.Exit(cli.Main(newServeCommand()))
}
