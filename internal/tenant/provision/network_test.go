package provision

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/base/work"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

func TestThePolicyNotesWhenItWasNarrowed(t *testing.T) {
	const earlier = "2020-01-01T00:00:00Z"
	narrow, wide := planOf(t, "{network: [10.1.0.0/16]}"), planOf(t, "{network: [10.0.0.0/8]}")
	for _, tt := range []struct {
		name          string
		before, after *plan.Plan
		wantNew       bool
	}{
		{"narrowed", wide, narrow, true},
		{"widened, perhaps before the last narrowing was acted on", narrow, wide, false},
		{"changed while nobody led", nil, wide, true},
		{"opened while nobody led", nil, planOf(t, "{network: [internet, private]}"), false},
	} {
		var got, want networkingv1.NetworkPolicy
		metav1.SetMetaDataAnnotation(&got.ObjectMeta, narrowedAnnotation, earlier)
		noteNarrowing(&got, &want, tt.before, tt.after)
		if at, noted := narrowedAt(&want); !noted || (at.Year() > 2020) != tt.wantNew {
			t.Errorf("%s: the policy has %v", tt.name, want.Annotations)
		}
	}
}

func TestALeaderThatKnowsOnlyThePolicyReplacesTheOlderPods(t *testing.T) {
	for _, handover := range []time.Duration{time.Second, time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			var policy networkingv1.NetworkPolicy
			noteNarrowing(&networkingv1.NetworkPolicy{}, &policy, nil, &plan.Plan{})
			inForce := time.Now().Add(rulesDelay)
			time.Sleep(handover)

			cutoffs := make(chan time.Time)
			p := &Provisioner{opts: Options{Replace: func(_ context.Context, _ string, before time.Time) error {
				cutoffs <- before
				return nil
			}}}
			p.tenants.Put("acme", &tenantState{})
			p.replacements = work.NewQueue(work.Options{}, func(ctx context.Context, namespace string) error {
				return p.replaceOutdated(ctx, namespace, &policy)
			})
			defer lifecycle.Start(t.Context(), p.replacements.Run)()
			p.replacements.Add("acme")
			if cutoff := <-cutoffs; !cutoff.Equal(inForce) || time.Now().Before(inForce) {
				t.Errorf("at %s it replaces the pods from before %s; the rules are in force at %s", time.Now(), cutoff, inForce)
			}
		})
	}
}

func TestASuspendedTenantsPodsReachNothing(t *testing.T) {
	p := &Provisioner{opts: Options{Plans: tenant.NewPlans(plan.Builtin(0))}}
	for _, name := range []string{plan.Team, plan.Standard, "unknown"} {
		suspended := tenant.Tenant{Plan: name, Suspended: true}
		instances, _ := p.instancePolicySpec(suspended)
		others, wanted := p.egressPolicySpec(suspended)
		if !wanted || len(instances.Egress)+len(others.Egress) > 0 || p.confinementOf(suspended) != bySuspension {
			t.Errorf("on the plan %s the policies are %+v and %+v", name, instances, others)
		}
	}
}

func TestParkedEgressRulesComeBack(t *testing.T) {
	own := &networkingv1.NetworkPolicy{Spec: networkingv1.NetworkPolicySpec{
		Egress: []networkingv1.NetworkPolicyEgressRule{{}, {To: []peer{ownPods()}, Ports: []port{tcp(443)}}},
	}}
	policy := own.DeepCopy()
	if !needsParkingChange(policy, true) || !park(policy) || len(policy.Spec.Egress) > 0 || needsParkingChange(policy, true) {
		t.Errorf("while the tenant is suspended, the policy is %+v", policy)
	}
	if !needsParkingChange(policy, false) {
		t.Error("a parked policy is left as it is for a tenant that is resumed")
	}
	unpark(policy)
	if !equality.Semantic.DeepEqual(policy, own) {
		t.Errorf("afterwards the policy is %+v, want %+v", policy, own)
	}

	metav1.SetMetaDataAnnotation(&policy.ObjectMeta, "filler", strings.Repeat("x", 256<<10-10))
	if park(policy) || len(policy.Spec.Egress) > 0 || len(policy.Annotations) != 1 {
		t.Error("a policy whose annotations are full stays open, or could not be written")
	}
}
