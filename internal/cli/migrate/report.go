package migrate

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/tenon-faas/tenon/internal/cli"
)

// The levels of a finding, the gravest first.
const (
	fails   = "fails"
	warning = "warning"
	note    = "note"
)

type finding struct {
	Level string `json:"level"`
	Check string `json:"check"`
	// Object is Kind/name, or blank for a whole namespace or cluster.
	Object  string `json:"object,omitempty"`
	Message string `json:"message"`
	Fix     string `json:"fix,omitempty"`
}

// findings is a list without duplicates. add strips control characters, because tenants write part of the text.
type findings []finding

func (f *findings) add(level, check, object, message, fix string) {
	found := finding{level, check, cli.PlainText(object), cli.PlainText(message), cli.PlainText(fix)}
	if !slices.Contains(*f, found) {
		*f = append(*f, found)
	}
}

func (f findings) sorted() findings {
	rank := map[string]int{fails: 0, warning: 1, note: 2}
	all := append(findings{}, f...)
	slices.SortStableFunc(all, func(a, b finding) int { return cmp.Compare(rank[a.Level], rank[b.Level]) })
	return all
}

type report struct {
	// Fission and Tenon are the namespaces in which each is installed, or blank.
	Fission    string            `json:"fission"`
	Tenon      string            `json:"tenon"`
	Findings   findings          `json:"findings"`
	Namespaces []namespaceReport `json:"namespaces"`
	// Apply is what --apply would do, and Unseen what the report cannot tell.
	Apply  []string `json:"apply"`
	Unseen []string `json:"unseen"`
}

type namespaceReport struct {
	Name   string `json:"name"`
	Tenant bool   `json:"tenant"`
	Plan   string `json:"plan"`
	// Working and Failing name the functions that would and would not run, if the namespace were a tenant.
	Working  []string `json:"working"`
	Failing  []string `json:"failing"`
	Findings findings `json:"findings"`
}

func (m *migration) report(apply []string) *report {
	r := &report{
		Fission: m.fission.namespace, Tenon: m.tenon.namespace, Findings: m.findings.sorted(),
		Namespaces: []namespaceReport{}, Apply: append([]string{}, apply...), Unseen: []string{},
	}
	for _, text := range m.unseen {
		r.Unseen = append(r.Unseen, cli.PlainText(text))
	}
	for _, inv := range m.inventories {
		n := namespaceReport{
			Name: inv.Name, Tenant: inv.isTenant, Plan: cli.PlainText(inv.tenant.Plan),
			Working: []string{}, Failing: []string{}, Findings: inv.findings.sorted(),
		}
		for _, fn := range inv.functions {
			if inv.works(fn) {
				n.Working = append(n.Working, fn.Name)
			} else {
				n.Failing = append(n.Failing, fn.Name)
			}
		}
		r.Namespaces = append(r.Namespaces, n)
	}
	return r
}

func (r *report) count(level string) (n int) {
	all := slices.Clone(r.Findings)
	for _, ns := range r.Namespaces {
		all = append(all, ns.Findings...)
	}
	for _, f := range all {
		if f.Level == level {
			n++
		}
	}
	return n
}

func (r *report) writeText(out io.Writer) error {
	var b strings.Builder
	where := func(name, namespace string) string {
		if namespace == "" {
			return name + " is not installed."
		}
		return fmt.Sprintf("%s is in the namespace %s.", name, namespace)
	}
	fmt.Fprintln(&b, where("Fission", r.Fission), where("Tenon", r.Tenon))
	writeFindings(&b, r.Findings)
	for _, ns := range r.Namespaces {
		fmt.Fprintf(&b, "\n%s\n", ns.headline())
		writeFindings(&b, ns.Findings)
	}
	writeList(&b, "With --apply, it would:", r.Apply)
	writeList(&b, "This report cannot see:", r.Unseen)
	fmt.Fprintf(&b, "\n%s, %s and %s. Nothing was changed.\n",
		cli.Counted(len(r.Namespaces), "namespace"), cli.Counted(r.count(fails), "failure"),
		cli.Counted(r.count(warning), "warning"))
	_, err := io.WriteString(out, b.String())
	return err
}

func (n namespaceReport) headline() string {
	text := fmt.Sprintf("%s (plan %s): %d of %s will work",
		n.Name, n.Plan, len(n.Working), cli.Counted(len(n.Working)+len(n.Failing), "function"))
	if !n.Tenant {
		text += ", once it is a tenant"
	}
	if len(n.Failing) > 0 {
		text += "; not " + strings.Join(n.Failing, ", ")
	}
	return text
}

func writeFindings(b *strings.Builder, all findings) {
	for _, f := range all {
		if f.Object != "" {
			f.Message = f.Object + ": " + f.Message
		}
		fmt.Fprintf(b, "  %-7s  %-9s  %s\n", f.Level, f.Check, f.Message)
		if f.Fix != "" {
			fmt.Fprintf(b, "%22sFix: %s\n", "", f.Fix)
		}
	}
}

func writeList(b *strings.Builder, title string, items []string) {
	if len(items) > 0 {
		fmt.Fprintf(b, "\n%s\n  - %s\n", title, strings.Join(items, "\n  - "))
	}
}
