package doctor

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/tenon-faas/tenon/internal/cli"
)

type options struct {
	kubeconfig, context, namespace string
	image                          string
	skipProbe                      bool
}

// NewCommand returns `tenon doctor`, which fails if a check does.
func NewCommand() *cobra.Command {
	var o options
	output := cli.NewChoice("text", "json")
	cmd := &cobra.Command{
		Use: "doctor", Short: "Check a cluster, before or after Tenon is installed", Args: cobra.NoArgs,
		Long: "Check a cluster, before or after Tenon is installed, and print the fix for each problem.\n\n" +
			"To learn whether NetworkPolicy is enforced, it runs four small pods in a temporary namespace.\n" +
			"To learn whether workers would be admitted, it tries one as a dry run in another.\n" +
			"It changes nothing else.",
		RunE: func(cmd *cobra.Command, _ []string) error {
			d, err := connect(o)
			if err != nil {
				return err
			}
			r, err := d.examine(cmd.Context())
			if err != nil {
				return errors.New(cli.PlainText(err.Error()))
			}
			write := r.writeText
			if output.Value == "json" {
				write = func(out io.Writer) error { return cli.WriteJSON(out, r) }
			}
			if err := write(cmd.OutOrStdout()); err != nil {
				return err
			}
			if cmd.Context().Err() != nil {
				return errors.New("doctor was interrupted")
			}
			if n := r.count(failed); n > 0 {
				return fmt.Errorf("doctor found %s", cli.Counted(n, "problem"))
			}
			return nil
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&o.kubeconfig, "kubeconfig", "", "the kubeconfig file (default $KUBECONFIG, or ~/.kube/config)")
	flags.StringVar(&o.context, "context", "", "the kubeconfig's context (default its current one)")
	flags.StringVarP(&o.namespace, "namespace", "n", "",
		"Tenon's namespace (default where it is installed, or "+defaultNamespace+")")
	flags.StringVar(&o.image, "image", "", "Tenon's image, for the NetworkPolicy probe (default the installed one)")
	flags.BoolVar(&o.skipProbe, "skip-probe", false,
		"write nothing, and so test neither NetworkPolicy nor the admission of workers")
	flags.VarP(output, "output", "o", "the format")
	cmd.AddCommand(newListenCommand(), newCallCommand())
	return cmd
}
