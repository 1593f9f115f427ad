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

// claimsOf returns, by trigger, the times of a tenant's claims on routes that another tenant could contest.
func claimsOf(ns *corev1.Namespace, objects []*object) map[string]time.Time {
	claims := map[string]time.Time{}
	for _, obj := range objects {
		since, err := time.Parse(time.RFC3339Nano, text(obj.Object, "status", "claim", "time"))
		path := text(obj.Object, "spec", "prefix") + text(obj.Object, "spec", "relativeurl")
		own := underOwnPrefix(tenant.Of(ns).Prefix(), path) && text(obj.Object, "spec", "host") == ""
		if obj.GetKind() == kindHTTPTrigger && err == nil && !own {
			claims[obj.GetName()] = credibleTime(ns, obj, since)
		}
	}
	return claims
}

// credibleTime bounds the time in a trigger's status as the routers do, since its tenant may have written it.
// Only an imported claim is older than its trigger or its tenant.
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

// claimClock gives imported claims their times here. They keep their order, and all come after the claims that
// were made in this installation, so that an import takes no route from a tenant that is here already.
type claimClock struct {
	// all are the exported times, in order, and newest is that of the last claim that was made here.
	all    []time.Time
	newest time.Time
}

func (s site) newClaimClock(ctx context.Context, tenants []entry) (claimClock, error) {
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
	err := connect.Each(ctx, s.client, &fissionv1.HTTPTriggerList{}, func(trigger *fissionv1.HTTPTrigger) {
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
	// No true claim is newer than now. A status that says so must not put the imported claims behind all to come.
	if now := time.Now(); apierrors.IsForbidden(err) || c.newest.After(now) {
		c.newest = now
	}
	if apierrors.IsForbidden(err) { // the others' claims are unknown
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

// carryClaims tells the routers how old the claims are of imported triggers.
func (i *importer) carryClaims(ctx context.Context, v *survey) error {
	if len(v.Claims) == 0 {
		return nil
	}
	ns := &corev1.Namespace{}
	if err := i.client.Get(ctx, client.ObjectKey{Name: v.Name}, ns); err != nil {
		return err
	}
	before := tenant.Of(ns).ImportedClaims
	var claims tenant.ImportedClaims
	err := connect.Each(ctx, i.client, &fissionv1.HTTPTriggerList{}, func(trigger *fissionv1.HTTPTrigger) {
		since, exported := v.Claims[trigger.Name]
		if earlier, ok := before.Of(trigger.UID); ok {
			claims = claims.With(trigger.UID, earlier)
		} else if exported && v.imported(ns, kindHTTPTrigger, trigger.Name) {
			claims = claims.With(trigger.UID, i.clock.timeOf(since))
		}
	}, client.InNamespace(v.Name))
	if err != nil {
		return err
	}
	return i.annotate(ctx, ns, tenant.ImportedClaimsAnnotation, string(claims))
}
