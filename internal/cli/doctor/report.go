package doctor

import (
	"fmt"
	"io"
	"strings"

	"github.com/tenon-faas/tenon/internal/cli"
)

// maxDetails is how many of a finding's details the text shows. JSON has them all.
const maxDetails = 12

type report struct {
	Installed bool      `json:"installed"`
	Namespace string    `json:"namespace"`
	Findings  []finding `json:"findings"`
}

// add is the only way to put findings in a report. It strips control characters from them, because findings quote
// objects in the cluster, and tenants write some of those.
func (r *report) add(check string, findings ...finding) {
	for _, f := range findings {
		f.Check = check
		f.Message = cli.PlainText(f.Message)
		f.Details = textsOf(f.Details, cli.PlainText)
		f.Fix = cli.PlainText(f.Fix)
		f.Commands = textsOf(f.Commands, cli.PlainText)
		r.Findings = append(r.Findings, f)
	}
}

func textsOf[T any](items []T, text func(T) string) []string {
	var texts []string
	for _, item := range items {
		texts = append(texts, text(item))
	}
	return texts
}

func (r *report) count(s status) int {
	n := 0
	for _, f := range r.Findings {
		if f.Status == s {
			n++
		}
	}
	return n
}

func (r *report) writeText(out io.Writer) error {
	var b strings.Builder
	row := func(s status, check, text string) { fmt.Fprintf(&b, "%-7s  %-11s  %s\n", s, check, text) }
	if r.Installed {
		fmt.Fprintf(&b, "Tenon is installed in the namespace %s.\n\n", cli.PlainText(r.Namespace))
	} else {
		fmt.Fprintf(&b, "Tenon is not installed. Checking for an install in the namespace %s.\n\n",
			cli.PlainText(r.Namespace))
	}
	for _, f := range r.Findings {
		row(f.Status, f.Check, f.Message)
		for i, detail := range f.Details {
			if i == maxDetails {
				row("", "", fmt.Sprintf("- and %d more, which -o json lists", len(f.Details)-i))
				break
			}
			row("", "", "- "+detail)
		}
		if f.Fix != "" {
			row("", "", "Fix: "+f.Fix)
		}
		for _, command := range f.Commands {
			row("", "", "  "+command)
		}
	}
	fmt.Fprintf(&b, "\n%d ok, %s, %d failed, %d unknown.\n",
		r.count(passed), cli.Counted(r.count(warning), "warning"), r.count(failed), r.count(unknown))
	_, err := io.WriteString(out, b.String())
	return err
}
