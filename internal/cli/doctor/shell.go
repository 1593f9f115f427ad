package doctor

import (
	"strings"

	"github.com/tenon-faas/tenon/internal/base/shell"
)

// chart is where the chart is in a checkout. Helm does not record where a release came from.
const chart = "charts/tenon"

// helm3 ends the advice for a command with --force-conflicts, a flag that Helm 3 does not have.
const helm3 = " (with Helm 3, leave out --force-conflicts):"

// kubectl returns a command line for the cluster that was examined.
func (d *doctor) kubectl(args ...string) string { return d.commandLine("kubectl", "--context", args) }

// helm returns a command line for the cluster that was examined.
func (d *doctor) helm(args ...string) string { return d.commandLine("helm", "--kube-context", args) }

func (d *doctor) commandLine(program, contextFlag string, args []string) string {
	words := []string{program}
	if d.options.kubeconfig != "" {
		words = append(words, "--kubeconfig", d.options.kubeconfig)
	}
	if d.options.context != "" {
		words = append(words, contextFlag, d.options.context)
	}
	return strings.Join(textsOf(append(words, args...), shell.Word), " ")
}

// applyChart returns the command that installs the chart, or applies it again with the values it has.
func (d *doctor) applyChart(flags ...string) string {
	args := []string{"install", d.install.release, chart, "-n", d.install.namespace, "--create-namespace"}
	if d.install.exists() {
		args = []string{"upgrade", d.install.release, chart, "-n", d.install.namespace, "--reuse-values"}
	}
	return d.helm(append(args, flags...)...)
}
