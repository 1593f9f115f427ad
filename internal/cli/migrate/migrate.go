// Package migrate takes a cluster from Fission to Tenon, and back.
//
// A report only reads, and judges with the code that later runs the objects. Each step of --apply
// works from what it observes, so a run that has failed half-way is finished by the next.
package migrate

import (
	"context"
	"fmt"

	"github.com/tenon-faas/tenon/internal/cli"
	"github.com/tenon-faas/tenon/internal/cli/connect"
)

type options struct {
	fissionNamespace, fissionStorageURL string
	// plansFile and domain stand in for those of the installed Tenon.
	plansFile, domain string
	expiryAnnotation  string
	// archivesOnly and skipMissing are for --apply.
	archivesOnly, skipMissing bool
}

// migration is one look at a cluster.
type migration struct {
	options
	cluster *connect.Installation
	fission fission
	tenon   tenon
	// spaces are the namespaces that hold Fission's objects, or that it serves, by name.
	spaces []*space
	// namespaces has the name of every one.
	namespaces map[string]bool

	findings findings
	unseen   []string
}

func look(ctx context.Context, cluster *connect.Installation, o options) (*migration, error) {
	m := &migration{options: o, cluster: cluster}
	for _, read := range []func(context.Context) error{m.readFission, m.readTenon, m.readSpaces} {
		if err := read(ctx); err != nil {
			return nil, err
		}
	}
	return m, nil
}

// assess says what a switch to Tenon would break.
func (m *migration) assess(ctx context.Context) (*report, error) {
	m.unseen = []string{
		"addresses that are in Secrets or archives, or that code puts together; names are not resolved, so a public one counts as the internet",
		"whether a function needs a Kubernetes token, a capability, or more memory than its limit",
		"callers outside the functions that use /fission-function/, or the Service router in Fission's namespace",
	}
	m.checkInstallations()
	for _, s := range m.spaces {
		m.checkTenancy(s)
		m.checkObjects(s)
		m.checkExpiries(s)
	}
	m.checkRoutes()
	archives := m.checkArchives(ctx)
	for _, check := range []func(context.Context) error{m.checkEgress, m.checkQueues, m.checkIngresses, m.checkBindings} {
		if err := check(ctx); err != nil {
			return nil, err
		}
	}
	crds, err := m.checkCRDs(ctx)
	if err != nil {
		return nil, err
	}
	leftovers, err := m.leftovers(ctx)
	if err != nil {
		return nil, err
	}
	var apply []string
	for _, step := range []struct {
		count        int
		format, noun string
	}{
		{archives, "copy %s to Tenon's storage", "archive"},
		{crds, "create or update %s", "CRD"},
		{len(m.expiries()), "carry over %s", "expiry time"},
	} {
		if step.count > 0 {
			apply = append(apply, fmt.Sprintf(step.format, cli.Counted(step.count, step.noun)))
		}
	}
	if len(leftovers) > 0 {
		apply = append(apply, "delete Fission's "+census(leftovers))
	}
	return m.report(apply), nil
}

// apply copies before it deletes, and stops at the first step that fails.
func (m *migration) apply(ctx context.Context, say func(format string, args ...any)) error {
	steps := []func(context.Context, func(string, ...any)) error{m.copyArchives, m.updateCRDs, m.carryExpiries, m.removeLeftovers}
	if m.archivesOnly {
		steps = steps[:1]
	} else if len(m.fission.blockers) > 0 {
		return fmt.Errorf("nothing was changed, since %s; stop them, and wait for their pods to end:\n  %s", m.fission.stillRunning(), m.fission.stopCommands("\n  "))
	}
	for _, step := range steps {
		if err := step(ctx, say); err != nil {
			return fmt.Errorf("%s; once that is mended, run the same command again", cli.Plain(err.Error()))
		}
	}
	if m.archivesOnly {
		say("The archives are in place. Nothing else was changed.")
		return nil
	}
	if len(m.fission.running) > 0 {
		say("warning: parts of Fission still act on the objects; before Tenon's controller starts, run: %s", m.fission.stopCommands("; "))
	}
	say("Done. Start Tenon's controller, and send the traffic to Tenon's router.")
	return nil
}
