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

// What becomes of an object that exists and differs.
const (
	refuse  = "refuse"
	keep    = "keep"
	replace = "replace"
)

// importer brings tenants of a file into an installation. It deletes nothing.
type importer struct {
	site
	file       *file
	onConflict string
	dryRun     bool
	// patience is how long it waits for the tenants to be served.
	patience time.Duration
	// everything is set if no tenants were named.
	everything bool
	clock      claimClock
}

func (i *importer) run(ctx context.Context, tenants []entry) error {
	surveys, errs := make([]*survey, len(tenants)), make([]error, len(tenants))
	sideBySide(len(tenants), func(n int) { surveys[n], errs[n] = i.survey(ctx, i.file, tenants[n]) })
	if n := i.report(tenants, errs); n > 0 || ctx.Err() != nil {
		return fmt.Errorf("%s cannot be imported; nothing was changed", cli.Counted(n, "tenant"))
	}
	if n := i.conflicts(surveys); n > 0 && i.onConflict == refuse {
		return fmt.Errorf("the export and the installation differ in %s; nothing was changed. Pass --on-conflict=keep or --on-conflict=replace", cli.Counted(n, "object"))
	}
	if !i.dryRun {
		if err := i.apply(ctx, tenants, surveys, errs); err != nil {
			i.report(tenants, errs)
			return err
		}
	}
	for n, v := range surveys {
		if errs[n] == nil {
			i.summarise(v)
		}
	}
	if n := i.report(tenants, errs); n > 0 {
		return fmt.Errorf("%s came only in part, and a new one among them is not served yet. Remove the cause, and run the same command again", cli.Counted(n, "tenant"))
	}
	return i.awaitServed(ctx, surveys)
}

// apply writes the tenants, and puts the failure of each in errs.
func (i *importer) apply(ctx context.Context, tenants []entry, surveys []*survey, errs []error) (err error) {
	if i.clock, err = i.newClaimClock(ctx, tenants); err != nil {
		return err
	}
	sideBySide(len(surveys), func(n int) {
		v := surveys[n]
		errs[n] = i.fill(ctx, v)
		if errs[n] == nil {
			errs[n] = errors.Join(i.carryClaims(ctx, v), i.carryConsumers(ctx, v))
		}
	})
	var arrived []*survey
	for n, v := range surveys {
		if errs[n] == nil {
			arrived = append(arrived, v)
		}
	}
	if err := i.importRecords(ctx, arrived); err != nil {
		return fmt.Errorf("store %s: %w. No new tenant is served yet; run the same command again, or with --no-records",
			whatRecords, err)
	}
	for n, v := range surveys { // the oldest first, which decides a contested route if the export has no claims
		if errs[n] == nil && i.writes(v.actions[v.namespaceKey()]) {
			errs[n] = i.activate(ctx, v.namespace)
		}
	}
	return nil
}

func sideBySide(count int, do func(n int)) {
	var group errgroup.Group
	group.SetLimit(atOnce)
	for n := range count {
		group.Go(func() error { do(n); return nil })
	}
	_ = group.Wait() // none fails
}

// report prints the tenants' errors, and returns how many have one.
func (i *importer) report(tenants []entry, errs []error) (failed int) {
	for n, err := range errs {
		if err == nil {
			continue
		}
		if failed++; !errors.Is(err, context.Canceled) {
			i.say("%s: %v", tenants[n].Name, err)
		}
	}
	return failed
}

func (i *importer) conflicts(surveys []*survey) (n int) {
	for _, v := range surveys {
		for _, key := range slices.Sorted(maps.Keys(v.actions)) {
			if v.actions[key] == differs {
				i.say("%s: %s differs", v.Name, key)
				n++
			}
		}
	}
	return n
}

func (i *importer) writes(a action) bool {
	return a == create || a == differs && i.onConflict == replace
}

func (i *importer) summarise(v *survey) {
	outcome := ""
	if n := v.count(differs); n > 0 {
		outcome = fmt.Sprintf(", %d %s", n, map[string]string{keep: "kept as found", replace: "replaced"}[i.onConflict])
	}
	i.say("%s: %s new, %d unchanged%s; %s new", v.Name, cli.Counted(v.count(create), "object"), v.count(unchanged), outcome, cli.Counted(len(v.missing), "archive"))
	for _, note := range v.notes {
		i.say("%s: warning: %s", v.Name, note)
	}
}

// fill writes a tenant's archives, and then its objects. One that is refused does not keep out the others.
func (i *importer) fill(ctx context.Context, v *survey) error {
	for _, id := range v.missing {
		if err := i.restore(ctx, id, v.Archives[id]); err != nil {
			return fmt.Errorf("store the archive %s: %w", id, err)
		}
	}
	if !v.exists {
		if err := i.prepare(ctx, v.namespace); err != nil {
			return err
		}
	}
	refused := map[string]error{}
	err := i.file.each(v.entry, func(obj *object) error {
		key := describe(obj)
		if key == v.namespaceKey() || !i.writes(v.actions[key]) {
			return nil
		}
		if obj.GetKind() == kindFunction && refused[kindSettings+"/"+obj.GetName()] != nil {
			refused[key] = errors.New("it waits for its settings")
			return nil
		}
		err := i.write(ctx, portable(obj), v.actions[key])
		if apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsAlreadyExists(err) {
			refused[key], err = err, nil
		}
		return err
	})
	for _, key := range slices.Sorted(maps.Keys(refused)) {
		i.say("%s: %s: %v", v.Name, key, refused[key])
	}
	if err == nil && len(refused) > 0 {
		err = fmt.Errorf("%s refused", cli.Counted(len(refused), "object"))
	}
	return err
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
func (i *importer) awaitServed(ctx context.Context, surveys []*survey) error {
	if i.dryRun || i.patience <= 0 {
		return nil
	}
	deadline, late := time.Now().Add(i.patience), 0
	for _, v := range surveys {
		if !v.Served || !i.writes(v.actions[v.namespaceKey()]) {
			continue
		}
		var problem error
		err := wait.PollUntilContextCancel(ctx, 50*time.Millisecond, true, func(ctx context.Context) (bool, error) {
			problem = i.standing(ctx, v.Name)
			return problem == nil || time.Now().After(deadline), nil
		})
		if err != nil {
			return err
		}
		if problem != nil {
			i.say("%s: is not served: %v", v.Name, problem)
			late++
		}
	}
	if late > 0 {
		return fmt.Errorf("all was imported, but Tenon does not serve %s yet", cli.Counted(late, "tenant"))
	}
	return nil
}

func (i *importer) standing(ctx context.Context, name string) error {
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
