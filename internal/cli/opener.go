package cli

import (
	"context"
	"io"
	"net/http"
	"os"

	"github.com/spf13/cobra"
)

// Opener gets a path with its query, and returns the body of an answer that is no refusal.
type Opener func(ctx context.Context, path string) (io.ReadCloser, error)

// Either is for a command that the operator and a tenant both have. It gives cmd its flags, and
// returns what asks the admin listener where there is a token for that, and else the console.
func Either(cmd *cobra.Command, asTenant Opener) Opener {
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
