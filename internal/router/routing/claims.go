package routing

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/call/route"
)

// firstClaimWithin is how long after its creation a served trigger has surely made its first claim.
const firstClaimWithin = time.Minute

// ClaimedSince returns the time of a trigger's claim on a bare path or a custom host, and whether it has one.
func (c *Controller) ClaimedSince(trigger *fissionv1.HTTPTrigger) (time.Time, bool) {
	t := c.tenants.Get(trigger.Namespace)
	if t == nil {
		return time.Time{}, false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if e := t.entries[trigger.Name]; e != nil && !e.isFor(trigger) {
		t.rebuildLocked() // otherwise an edited trigger would get its old time for its new host
	}
	if e := t.entries[trigger.Name]; e.isFor(trigger) && e.shared {
		return e.claim.Time.Time, true
	}
	return time.Time{}, false
}

// Lost returns a request that rt would match, and that another tenant has an older claim on.
func (c *Controller) Lost(rt *route.Route) (route.Request, bool) { return c.tables.claims.Lost(rt) }

// addClaim publishes the claim of a route. It does nothing if rt is nil.
func (c *Controller) addClaim(rt *route.Route) {
	if rt != nil {
		c.tables.claims.Add(rt)
		c.queueChallengers(rt)
	}
}

// removeClaim undoes addClaim.
func (c *Controller) removeClaim(rt *route.Route) {
	if rt != nil {
		c.tables.claims.Remove(rt)
		c.queueChallengers(rt)
	}
}

// queueChallengers has the status of other tenants' triggers checked, if they may have lost or won against rt.
func (c *Controller) queueChallengers(rt *route.Route) {
	if !c.writingStatus.Load() {
		return
	}
	for _, other := range c.tables.claims.Challengers(rt) {
		c.statusQueue.Add(types.NamespacedName{Namespace: other.Tenant, Name: other.Name})
	}
}

// claimOf returns a trigger's claim: a digest of what the trigger asks for, and since when it has asked for that.
// The time is kept for as long as the trigger asks for the same route and its namespace stays a tenant.
//
// The leader trusts its own previous entry before the trigger's status, and a replica trusts the status first. A time
// in the status is ignored if it is earlier than the tenant or the trigger, since it cannot be true.
func claimOf(trigger *fissionv1.HTTPTrigger, s *scope, old *entry, replica bool) fissionv1.Claim {
	digest := routeDigest(&trigger.Spec, s)
	if since, ok := s.importedTime(trigger, digest); ok {
		return fissionv1.Claim{Route: digest, Time: metav1.NewMicroTime(since)}
	}
	remembered := old != nil && old.inputs.uid == trigger.UID
	stored := trigger.Status.Claim
	storedIsValid := stored != nil && stored.Route == digest &&
		!stored.Time.Time.Before(s.since) && !stored.Time.Time.Before(trigger.CreationTimestamp.Time)
	switch {
	case storedIsValid && (replica || !remembered):
		return *stored
	case remembered && old.claim.Route == digest:
		return old.claim
	}
	now := time.Now().UTC().Truncate(time.Microsecond) // the precision of the status
	return fissionv1.Claim{Route: digest, Time: metav1.NewMicroTime(now)}
}

// routeDigest identifies what a trigger claims. It is stored in the status, so its input must not change.
func routeDigest(spec *fissionv1.HTTPTriggerSpec, s *scope) string {
	path := cmp.Or(spec.Prefix, spec.RelativeURL)
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %t %q %d %t",
		spec.Host, path, spec.Prefix != "", spec.AllMethods(), s.since.UnixMicro(), s.shared))
	return hex.EncodeToString(sum[:8])
}

// importedTime returns the time that a trigger's claim had before an import, and whether that time still applies.
// It applies to the trigger's first claim only, which ends like any other: when the route or the tenancy changes.
func (s *scope) importedTime(trigger *fissionv1.HTTPTrigger, digest string) (time.Time, bool) {
	since, imported := s.imported.Of(trigger.UID)
	stored := trigger.Status.Claim
	switch {
	case !imported, stored != nil && stored.Route != digest:
		return since, false
	case stored != nil && stored.Time.Time.Equal(since):
		return since, true
	}
	// In a namespace that was already served, the trigger makes a claim before the import can record its age.
	firstClaim := stored == nil || stored.Time.Time.Before(trigger.CreationTimestamp.Add(firstClaimWithin))
	return since, firstClaim && trigger.Generation == 1
}
