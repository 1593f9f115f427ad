// Package migrate takes a cluster from Fission to Tenon, and back.
//
// The report only reads, and judges each object with the same code that will later run it. Each step of --apply works
// from the state that it observes, so a run that fails half-way is finished by the next run.
package migrate

import (
	"context"
	"fmt"

	"github.com/tenon-faas/tenon/internal/cli"
	"github.com/tenon-faas/tenon/internal/cli/connect"
)

type options struct {
	fissionNamespace, fissionStorageURL string
	// plansFile and domain override the plans and the domain of the installed Tenon.
	plansFile, domain string
	expiryAnnotation  string
	// archivesOnly and skipMissing are for --apply.
	archivesOnly, skipMissing bool
}

// migration holds what one run of the command has read from a cluster, and what it has found.
type migration struct {
	options
	cluster *connect.Installation
	fission fissionInstall
	tenon   tenonInstall
	// inventories has the namespaces that hold Fission's objects or that Fission serves, sorted by name.
	inventories []*inventory
	// namespaces has the names of all namespaces in the cluster.
	namespaces map[string]bool

	// findings are those about the cluster as a whole. Each inventory has its namespace's.
	findings findings
	// unseen lists what the report cannot check.
	unseen []string
}

func readCluster(ctx context.Context, cluster *connect.Installation, o options) (*migration, error) {
	m := &migration{options: o, cluster: cluster}
	for _, read := range []func(context.Context) error{m.readFission, m.readTenon, m.readNamespaces} {
		if err := read(ctx); err != nil {
			return nil, err
		}
	}
	return m, nil
}

// assess says what a switch to Tenon would break.
func (m *migration) assess(ctx context.Context) (*report, error) {
	m.unseen = []string{
		"addresses that are in Secrets or archives, or that code puts together; names are not resolved, " +
			"so a public one counts as the internet",
		"whether a function needs a Kubernetes token, a capability, or more memory than its limit",
		"callers outside the functions that use /fission-function/, or the Service router in Fission's namespace",
	}
	m.checkInstallations()
	for _, inv := range m.inventories {
		m.checkTenancy(inv)
		m.checkObjects(inv)
		m.checkExpiries(inv)
	}
	m.checkRoutes()
	archives := m.checkArchives(ctx)
	checks := []func(context.Context) error{m.checkEgress, m.checkQueues, m.checkIngresses, m.checkBindings}
	for _, check := range checks {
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
		apply = append(apply, "delete Fission's "+countByKind(leftovers))
	}
	return m.report(apply), nil
}

// apply makes the switch to Tenon. It copies before it deletes, and stops at the first step that fails.
func (m *migration) apply(ctx context.Context, printf cli.Printf) error {
	steps := []func(context.Context, cli.Printf) error{m.copyArchives, m.updateCRDs, m.carryExpiries, m.removeLeftovers}
	if m.archivesOnly {
		steps = steps[:1]
	} else if len(m.fission.blockers) > 0 {
		return fmt.Errorf("nothing was changed, since %s; stop them, and wait for their pods to end:\n  %s",
			m.fission.stillRunning(), m.fission.stopCommands("\n  "))
	}
	for _, step := range steps {
		if err := step(ctx, printf); err != nil {
			return fmt.Errorf("%s; once that is mended, run the same command again", cli.PlainText(err.Error()))
		}
	}
	if m.archivesOnly {
		printf("The archives are in place. Nothing else was changed.")
		return nil
	}
	if len(m.fission.running) > 0 {
		printf("warning: parts of Fission still act on the objects; before Tenon's controller starts, run: %s",
			m.fission.stopCommands("; "))
	}
	printf("Done. Start Tenon's controller, and send the traffic to Tenon's router.")
	return nil
}
