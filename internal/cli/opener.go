package cli

import (
	"context"
	"io"
	"net/http"
	"os"

	"github.com/spf13/cobra"
)

// Opener sends a GET for a path with its query. It returns the response's body, or an error if the server refused.
type Opener func(ctx context.Context, path string) (io.ReadCloser, error)

// OperatorOrTenant is for a command that both the operator and tenants have. It adds the flags --admin-url and --mine
// to cmd. The Opener that it returns uses the admin API if $TENON_ADMIN_TOKEN or --admin-url is set and --mine is not,
// and otherwise asTenant.
func OperatorOrTenant(cmd *cobra.Command, asTenant Opener) Opener {
	operator := AdminClient(cmd)
	mine := cmd.Flags().Bool("mine", false, "ask as the tenant that is signed in, though $TENON_ADMIN_TOKEN is set")
	return func(ctx context.Context, path string) (io.ReadCloser, error) {
		if *mine || os.Getenv("TENON_ADMIN_TOKEN") == "" && !cmd.Flags().Changed("admin-url") {
			return asTenant(ctx, path)
		}
		client, err := operator()
		if err != nil {
			return nil, err
		}
		return client.Open(ctx, http.MethodGet, path, nil)
	}
}
