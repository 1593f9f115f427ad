package backup

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/cli/connect"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// claimsOf returns when each of a tenant's HTTPTriggers claimed its route, by the trigger's name. It leaves out routes
// under the tenant's own prefix, which no other tenant can contest.
func claimsOf(ns *corev1.Namespace, objects []*object) map[string]time.Time {
	claims := map[string]time.Time{}
	for _, obj := range objects {
		since, err := time.Parse(time.RFC3339Nano, stringAt(obj.Object, "status", "claim", "time"))
		path := stringAt(obj.Object, "spec", "prefix") + stringAt(obj.Object, "spec", "relativeurl")
		own := underOwnPrefix(tenant.Of(ns).Prefix(), path) && stringAt(obj.Object, "spec", "host") == ""
		if obj.GetKind() == kindHTTPTrigger && err == nil && !own {
			claims[obj.GetName()] = credibleTime(ns, obj, since)
		}
	}
	return claims
}

// credibleTime corrects the claim time that a trigger's status states, because the tenant may have written that
// status. As at the routers, a claim cannot be older than its trigger or its tenant, unless an import recorded it.
func credibleTime(ns *corev1.Namespace, trigger *object, stated time.Time) time.Time {
	imported, ok := tenant.Of(ns).ImportedClaims.Of(trigger.GetUID())
	if ok && imported.Equal(stated) {
		return stated
	}
	times := []time.Time{stated, trigger.GetCreationTimestamp().UTC(), tenant.SinceOf(ns)}
	return slices.MaxFunc(times, time.Time.Compare)
}

func underOwnPrefix(prefix, path string) bool {
	return prefix != "" && strings.HasPrefix(path+"/", "/"+prefix+"/")
}

// claimClock assigns imported claims their times in this installation. The claims keep their order, and all come after
// the claims that were made here, so that an import takes no route from a tenant that is already here.
type claimClock struct {
	// all holds the exported claims' times, sorted.
	all []time.Time
	// newest is the time of the last claim that was made in this installation.
	newest time.Time
}

func (inst installation) newClaimClock(ctx context.Context, tenants []tenantEntry) (claimClock, error) {
	var c claimClock
	imported := map[string]bool{}
	for _, e := range tenants {
		imported[e.Name] = true
		for _, since := range e.Claims {
			c.all = append(c.all, since)
		}
	}
	if len(c.all) == 0 {
		return c, nil
	}
	slices.SortFunc(c.all, time.Time.Compare)
	err := connect.Each(ctx, inst.client, &fissionv1.HTTPTriggerList{}, func(trigger *fissionv1.HTTPTrigger) {
		claim := trigger.Status.Claim
		prefix := tenant.Tenant{Name: trigger.Namespace, Console: true}.Prefix()
		switch {
		case claim == nil, claim.Time.Time.Before(trigger.CreationTimestamp.Time): // none, or an imported one
		case imported[trigger.Namespace]:
		case underOwnPrefix(prefix, trigger.Spec.Prefix+trigger.Spec.RelativeURL) && trigger.Spec.Host == "":
		case claim.Time.After(c.newest):
			c.newest = claim.Time.Time
		}
	})
	// No real claim is in the future. A status that says so must not put the imported claims behind all later ones.
	if now := time.Now(); apierrors.IsForbidden(err) || c.newest.After(now) {
		c.newest = now
	}
	if apierrors.IsForbidden(err) { // the other tenants' claims are unknown, so now is the only safe bound
		return c, nil
	}
	return c, err
}

func (c claimClock) timeOf(exported time.Time) time.Time {
	rank, _ := slices.BinarySearchFunc(c.all, exported, time.Time.Compare)
	if earliest := c.newest.Add(time.Duration(rank+1) * time.Microsecond); exported.Before(earliest) {
		return earliest
	}
	return exported
}

// importClaims records the imported triggers' claim times in the Namespace's annotation, where the routers read them.
func (i *importer) importClaims(ctx context.Context, diff *tenantDiff) error {
	if len(diff.Claims) == 0 {
		return nil
	}
	ns := &corev1.Namespace{}
	if err := i.client.Get(ctx, client.ObjectKey{Name: diff.Name}, ns); err != nil {
		return err
	}
	before := tenant.Of(ns).ImportedClaims
	var claims tenant.ImportedClaims
	err := connect.Each(ctx, i.client, &fissionv1.HTTPTriggerList{}, func(trigger *fissionv1.HTTPTrigger) {
		since, exported := diff.Claims[trigger.Name]
		if earlier, ok := before.Of(trigger.UID); ok {
			claims = claims.With(trigger.UID, earlier)
		} else if exported && diff.imported(ns, kindHTTPTrigger, trigger.Name) {
			claims = claims.With(trigger.UID, i.clock.timeOf(since))
		}
	}, client.InNamespace(diff.Name))
	if err != nil {
		return err
	}
	return i.annotate(ctx, ns, tenant.ImportedClaimsAnnotation, string(claims))
}
