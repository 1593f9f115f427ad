//go:build cluster

package e2e

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/test/testenv"
)

// dryRunAs returns a client of that user whose writes are judged, and not stored.
func dryRunAs(t *testing.T, name string) client.Client {
	t.Helper()
	config, err := shared(t).restConfig()
	testenv.Must(t, err)
	config.Impersonate.UserName = name
	as, err := kube.NewClient(config)
	testenv.Must(t, err)
	return client.NewDryRunClient(as)
}

// member returns a user who has a ClusterRole, and Fission's kinds, in the namespace alone.
func (sp *space) member(clusterRole string) client.Client {
	sp.t.Helper()
	name := unique("member")
	sp.create(&rbacv1.Role{ObjectMeta: sp.meta(name), Rules: []rbacv1.PolicyRule{{APIGroups: []string{"fission.io"}, Resources: []string{"*"}, Verbs: []string{"*"}}}})
	for i, role := range []rbacv1.RoleRef{{Kind: "ClusterRole", Name: clusterRole}, {Kind: "Role", Name: name}} {
		sp.create(&rbacv1.RoleBinding{ObjectMeta: sp.meta(fmt.Sprint(name, i)), RoleRef: role, Subjects: []rbacv1.Subject{{Kind: "User", Name: name}}})
	}
	as := dryRunAs(sp.t, name)
	testenv.Eventually(sp.t, func() error {
		return cmp.Or(as.Create(sp.t.Context(), sp.bareFunction("f")), as.Create(sp.t.Context(), sp.gatedPod("p")))
	})
	return as
}

// move is a write in a tenant's namespace.
type move func(ctx context.Context, as client.Client) error

func patching(obj client.Object, subresource, patch string) move {
	return func(ctx context.Context, as client.Client) error {
		obj, change := obj.DeepCopyObject().(client.Object), client.RawPatch(types.StrategicMergePatchType, []byte(patch))
		if subresource != "" {
			return as.SubResource(subresource).Patch(ctx, obj, change)
		}
		return as.Patch(ctx, obj, change)
	}
}

func deleting(obj client.Object) move {
	return func(ctx context.Context, as client.Client) error { return as.Delete(ctx, obj) }
}

func creating(obj client.Object) move {
	return func(ctx context.Context, as client.Client) error {
		return as.Create(ctx, obj.DeepCopyObject().(client.Object))
	}
}

func labelled(name string, value any) string {
	return string(asJSON(object{"metadata": object{"labels": object{name: value}}}))
}

// operatorsMoves are refused to a member on any plan.
func (sp *space) operatorsMoves() map[string]move {
	ns := sp.object()
	return map[string]move{
		"pick a plan":               patching(ns, "", labelled(tenant.PlanLabel, "better")),
		"pick a plan by the status": patching(ns, "status", labelled(tenant.PlanLabel, "better")),
		"pick a plan by finalize": func(ctx context.Context, as client.Client) error {
			ns := sp.object()
			err := sp.read(ns)
			ns.Labels[tenant.PlanLabel], ns.ResourceVersion = "better", ""
			return cmp.Or(err, as.SubResource("finalize").Update(ctx, ns))
		},
		"end a suspension":      patching(ns, "", labelled(tenant.SuspendedLabel, "false")),
		"clear the monthly cap": patching(ns, "status", `{"status":{"conditions":[{"type":"tenon.dev/MonthlyCapReached","status":"False"}]}}`),
		"clear all conditions":  patching(ns, "status", `{"status":{"conditions":null}}`),
		"change the owner":      patching(ns, "", `{"metadata":{"annotations":{"tenon.dev/owner-provider":"other"}}}`),
		"backdate a claim":      patching(ns, "", `{"metadata":{"annotations":{"tenon.dev/imported-claims":"a=1"}}}`),
		"take a consumer group": patching(ns, "", `{"metadata":{"annotations":{"tenon.dev/imported-consumers":"a=b"}}}`),
	}
}

// freeMoves are refused to a member only where a plan confines the tenant.
func (sp *space) freeMoves() map[string]move {
	ns, policy, instance := sp.object(), &networkingv1.NetworkPolicy{ObjectMeta: sp.meta(rbac.InstancePolicy)}, sp.gatedPod("instance")
	instance.Labels = map[string]string{kube.InstanceLabel: "test"}
	testenv.Eventually(sp.t, func() error { return sp.tryCreate(instance) })
	return map[string]move{
		"stop being a tenant":  patching(ns, "", labelled(tenant.Label, nil)),
		"lower Pod Security":   patching(ns, "", labelled("pod-security.kubernetes.io/enforce", "privileged")),
		"delete the namespace": deleting(ns),
		"have it collected":    patching(ns, "", `{"metadata":{"ownerReferences":[{"apiVersion":"v1","kind":"Namespace","name":"gone","uid":"1"}]}}`),
		"widen the policy":     patching(policy, "", `{"spec":{"egress":[{}]}}`),
		"delete the policy":    deleting(policy),
		"delete all policies": func(ctx context.Context, as client.Client) error {
			return as.DeleteAllOf(ctx, &networkingv1.NetworkPolicy{}, client.InNamespace(sp.name))
		},
		"add a wider policy": creating(&networkingv1.NetworkPolicy{
			ObjectMeta: sp.meta("wider"), Spec: networkingv1.NetworkPolicySpec{Egress: []networkingv1.NetworkPolicyEgressRule{{}}},
		}),
		"unbind the controller":       deleting(&rbacv1.RoleBinding{ObjectMeta: sp.meta(rbac.TenantBinding)}),
		"unlabel a pod":               patching(instance, "", labelled(kube.InstanceLabel, nil)),
		"unlabel a pod by its status": patching(instance, "status", labelled(kube.InstanceLabel, nil)),
	}
}

// confinedMoves concern what only a confined tenant of the console has.
func (sp *space) confinedMoves() map[string]move {
	moves := map[string]move{
		"drop managed-by":        patching(sp.object(), "", labelled(tenant.ConsoleLabel, nil)),
		"drop the suspension":    patching(sp.object(), "", labelled(tenant.SuspendedLabel, nil)),
		"drop Pod Security":      patching(sp.object(), "", labelled("pod-security.kubernetes.io/enforce", nil)),
		"raise the quota":        patching(sp.planQuota(), "", `{"spec":{"hard":{"pods":"999"}}}`),
		"raise it by its status": patching(sp.planQuota(), "status", `{"status":{"hard":{"pods":"999"}}}`),
		"empty the LimitRange":   patching(sp.confinedBy()["LimitRange tenon-plan"], "", `{"spec":{"limits":[]}}`),
	}
	for name, obj := range sp.confinedBy() {
		moves["delete the "+name] = deleting(obj)
	}
	return moves
}

// judge waits, since the API server's own view of a namespace can lag.
func judge(t *testing.T, who string, as client.Client, moves map[string]move, refusal string) {
	t.Helper()
	for name, try := range moves {
		testenv.Eventually(t, func() error {
			err := try(t.Context(), as)
			if refusal == "" && err == nil || refusal != "" && apierrors.IsForbidden(err) && strings.Contains(err.Error(), refusal) {
				return nil
			}
			return fmt.Errorf("%s tries to %s: got %w, want the refusal %q", who, name, err, refusal)
		})
	}
}

const byPolicy = "ValidatingAdmissionPolicy 'tenon-tenant-"

func TestClusterTenantWithKubectlStaysOnItsPlan(t *testing.T) {
	t.Parallel()
	sp := shared(t).user(t).space
	admin, owner, operator := sp.member("admin"), sp.member("cluster-admin"), client.NewDryRunClient(sp.srv.kube)
	all := []map[string]move{sp.operatorsMoves(), sp.freeMoves(), sp.confinedMoves()} // while pods can still be made
	sp.label(tenant.SuspendedLabel, "true")
	for _, moves := range all {
		judge(t, "the operator", operator, moves, "")
		judge(t, "an admin", admin, moves, "forbidden")
		judge(t, "a cluster-admin of the namespace", owner, moves, byPolicy)
	}
	judge(t, "a cluster-admin of the namespace", owner, map[string]move{
		"label the namespace":  patching(sp.object(), "", labelled("colour", "blue")),
		"add a quota":          creating(&corev1.ResourceQuota{ObjectMeta: sp.meta("own")}),
		"close its pods' door": creating(&networkingv1.NetworkPolicy{ObjectMeta: sp.meta("own")}),
	}, "")
	collector := dryRunAs(t, "system:serviceaccount:kube-system:generic-garbage-collector")
	for name, obj := range sp.confinedBy() {
		judge(t, "the garbage collector", collector, map[string]move{"delete the " + name: deleting(obj)}, "")
	}
	sp.destroy() // which is the namespace controller's work
}

func TestClusterTeamKeepsItsRights(t *testing.T) {
	t.Parallel()
	sp := shared(t).tenant(t)
	owner := sp.member("cluster-admin")
	judge(t, "a cluster-admin of the namespace", owner, sp.freeMoves(), "")
	judge(t, "a cluster-admin of the namespace", owner, sp.operatorsMoves(), byPolicy)
}
