package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/cli"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// The values of --on-conflict, which says what to do with an object that exists and differs.
const (
	refuse  = "refuse"
	keep    = "keep"
	replace = "replace"
)

// importer brings tenants of a file into an installation. It deletes nothing but what it replaces.
type importer struct {
	installation
	file       *exportFile
	onConflict string
	dryRun     bool
	// waitTimeout is how long the import waits for the tenants to be served.
	waitTimeout time.Duration
	// everything is set if no tenants were named.
	everything bool
	clock      claimClock
}

func (i *importer) run(ctx context.Context, tenants []tenantEntry) error {
	diffs := make([]*tenantDiff, len(tenants))
	errs := make([]error, len(tenants))
	inParallel(len(tenants), func(n int) { diffs[n], errs[n] = i.compare(ctx, i.file, tenants[n]) })
	if n := i.printErrors(tenants, errs); n > 0 || ctx.Err() != nil {
		return fmt.Errorf("%s cannot be imported; nothing was changed", cli.Counted(n, "tenant"))
	}
	if n := i.printConflicts(diffs); n > 0 && i.onConflict == refuse {
		return fmt.Errorf("the export and the installation differ in %s; nothing was changed. "+
			"Pass --on-conflict=keep or --on-conflict=replace", cli.Counted(n, "object"))
	}
	if !i.dryRun {
		if err := i.apply(ctx, tenants, diffs, errs); err != nil {
			i.printErrors(tenants, errs)
			return err
		}
	}
	for n, diff := range diffs {
		if errs[n] == nil {
			i.summarise(diff)
		}
	}
	if n := i.printErrors(tenants, errs); n > 0 {
		return fmt.Errorf("%s came only in part, and a new one among them is not served yet. Remove the cause, "+
			"and run the same command again", cli.Counted(n, "tenant"))
	}
	return i.awaitServed(ctx, diffs)
}

// apply writes the tenants. It stores each tenant's own failure in errs, and returns a failure that concerns them all.
func (i *importer) apply(ctx context.Context, tenants []tenantEntry, diffs []*tenantDiff, errs []error) (err error) {
	if i.clock, err = i.newClaimClock(ctx, tenants); err != nil {
		return err
	}
	inParallel(len(diffs), func(n int) {
		diff := diffs[n]
		errs[n] = i.writeTenant(ctx, diff)
		if errs[n] == nil {
			errs[n] = errors.Join(i.importClaims(ctx, diff), i.importConsumers(ctx, diff))
		}
	})
	var arrived []*tenantDiff
	for n, diff := range diffs {
		if errs[n] == nil {
			arrived = append(arrived, diff)
		}
	}
	if err := i.importRecords(ctx, arrived); err != nil {
		return fmt.Errorf("store %s: %w. No new tenant is served yet; run the same command again, or with --no-records",
			whatRecords, err)
	}
	// Activate the oldest tenant first. That order decides a contested route if the export has no claims.
	for n, diff := range diffs {
		if errs[n] == nil && i.writes(diff.actions[diff.namespaceKey()]) {
			errs[n] = i.activate(ctx, diff.namespace)
		}
	}
	return nil
}

func inParallel(count int, do func(n int)) {
	var group errgroup.Group
	group.SetLimit(maxParallel)
	for n := range count {
		group.Go(func() error {
			do(n)
			return nil
		})
	}
	_ = group.Wait() // none fails
}

// printErrors prints the tenants' errors, and returns how many tenants have one.
func (i *importer) printErrors(tenants []tenantEntry, errs []error) (failed int) {
	for n, err := range errs {
		if err == nil {
			continue
		}
		failed++
		if !errors.Is(err, context.Canceled) {
			i.printf("%s: %v", tenants[n].Name, err)
		}
	}
	return failed
}

// printConflicts prints each object that exists and differs, and returns how many there are.
func (i *importer) printConflicts(diffs []*tenantDiff) (n int) {
	for _, diff := range diffs {
		for _, key := range slices.Sorted(maps.Keys(diff.actions)) {
			if diff.actions[key] == differs {
				i.printf("%s: %s differs", diff.Name, key)
				n++
			}
		}
	}
	return n
}

func (i *importer) writes(a action) bool {
	return a == create || a == differs && i.onConflict == replace
}

func (i *importer) summarise(diff *tenantDiff) {
	outcome := ""
	if n := diff.count(differs); n > 0 {
		outcome = fmt.Sprintf(", %d %s", n, map[string]string{keep: "kept as found", replace: "replaced"}[i.onConflict])
	}
	i.printf("%s: %s new, %d unchanged%s; %s new", diff.Name, cli.Counted(diff.count(create), "object"),
		diff.count(unchanged), outcome, cli.Counted(len(diff.missing), "archive"))
	for _, note := range diff.notes {
		i.printf("%s: warning: %s", diff.Name, note)
	}
}

// writeTenant writes a tenant's archives, and then its objects. A refused object does not keep the others out.
func (i *importer) writeTenant(ctx context.Context, diff *tenantDiff) error {
	for _, id := range diff.missing {
		if err := i.restore(ctx, id, diff.Archives[id]); err != nil {
			return fmt.Errorf("store the archive %s: %w", id, err)
		}
	}
	if !diff.exists {
		if err := i.createInactive(ctx, diff.namespace); err != nil {
			return err
		}
	}
	refused := map[string]error{}
	err := i.file.eachObject(diff.tenantEntry, func(obj *object) error {
		key := objectKey(obj)
		if key == diff.namespaceKey() || !i.writes(diff.actions[key]) {
			return nil
		}
		if obj.GetKind() == kindFunction && refused[kindSettings+"/"+obj.GetName()] != nil {
			refused[key] = errors.New("it waits for its settings")
			return nil
		}
		err := i.writeObject(ctx, diff, portable(obj))
		if apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsAlreadyExists(err) {
			refused[key] = err
			return nil
		}
		return err
	})
	for _, key := range slices.Sorted(maps.Keys(refused)) {
		i.printf("%s: %s: %v", diff.Name, key, refused[key])
	}
	if err == nil && len(refused) > 0 {
		err = fmt.Errorf("%s refused", cli.Counted(len(refused), "object"))
	}
	return err
}

// writeObject writes one of a tenant's objects, and what goes with its kind.
func (i *importer) writeObject(ctx context.Context, diff *tenantDiff, want *object) (err error) {
	status, _ := want.Object["status"].(map[string]any)
	if _, uid := boundTo(want); uid != "" {
		err = i.writeBound(ctx, diff, want)
	} else {
		err = i.write(ctx, want, diff.actions[objectKey(want)])
	}
	if err != nil || diff.actions[objectKey(want)] == withheld {
		return err
	}
	switch want.GetKind() {
	case kindFunction:
		diff.functions[want.GetName()] = want.GetUID()
	case kindVersion:
		return i.ownSnapshot(ctx, want)
	case kindAlias:
		return i.restoreAliasStatus(ctx, want, status)
	}
	return nil
}

func (i *importer) restore(ctx context.Context, id, sum string) error {
	content, err := i.file.open(archivePath(id))
	if err != nil {
		return err
	}
	defer content.Close()
	return i.archives.Restore(ctx, id, sum, content)
}

func (i *importer) write(ctx context.Context, want *object, a action) error {
	if a == create {
		return i.client.Create(ctx, want)
	}
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		have, err := i.get(ctx, want)
		if err != nil {
			return err
		}
		want.SetResourceVersion(have.GetResourceVersion())
		want.SetOwnerReferences(have.GetOwnerReferences())
		want.SetFinalizers(have.GetFinalizers())
		return i.client.Update(ctx, want)
	})
}

// awaitServed fails if a tenant that should be served is not, as when its plan does not exist here.
func (i *importer) awaitServed(ctx context.Context, diffs []*tenantDiff) error {
	if i.dryRun || i.waitTimeout <= 0 {
		return nil
	}
	deadline := time.Now().Add(i.waitTimeout)
	late := 0
	for _, diff := range diffs {
		if !diff.Served || !i.writes(diff.actions[diff.namespaceKey()]) {
			continue
		}
		var problem error
		err := wait.PollUntilContextCancel(ctx, 50*time.Millisecond, true, func(ctx context.Context) (bool, error) {
			problem = i.checkServed(ctx, diff.Name)
			return problem == nil || time.Now().After(deadline), nil
		})
		if err != nil {
			return err
		}
		if problem != nil {
			i.printf("%s: is not served: %v", diff.Name, problem)
			late++
		}
	}
	if late > 0 {
		return fmt.Errorf("all was imported, but Tenon does not serve %s yet", cli.Counted(late, "tenant"))
	}
	return nil
}

// checkServed returns nil if a tenant is active or suspended, and otherwise the reason why it is neither.
func (i *importer) checkServed(ctx context.Context, name string) error {
	ns := &corev1.Namespace{}
	if err := i.client.Get(ctx, client.ObjectKey{Name: name}, ns); err != nil {
		return err
	}
	if phase := tenant.PhaseOf(ns); phase == tenant.Active || phase == tenant.Suspended {
		return nil
	}
	message := ""
	for _, c := range ns.Status.Conditions {
		if c.Type == tenant.ConditionType {
			message = c.Message
		}
	}
	return errors.New(cmp.Or(message, "no controller has taken it up; tenon doctor says why"))
}
