package cli

import (
	"cmp"
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/tenon-faas/tenon/internal/console/admin"
)

// AdminClient adds the flag --admin-url to an operator's command. It returns a function that builds the admin API's
// client, to be called once the flags are parsed.
func AdminClient(cmd *cobra.Command) func() (admin.Client, error) {
	url := cmd.PersistentFlags().String("admin-url", "", "the admin listener (default $TENON_ADMIN_URL)")
	return func() (admin.Client, error) {
		c := admin.Client{URL: cmp.Or(*url, os.Getenv("TENON_ADMIN_URL")), Token: os.Getenv("TENON_ADMIN_TOKEN")}
		if c.URL == "" || c.Token == "" {
			return c, errors.New("TENON_ADMIN_URL and TENON_ADMIN_TOKEN are not set; run: source .tenon/env")
		}
		return c, nil
	}
}
