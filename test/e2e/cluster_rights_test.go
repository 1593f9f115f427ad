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

// dryRunAs returns a client that impersonates a user. Its writes go through admission, and are not stored.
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
func (ns *testNamespace) member(clusterRole string) client.Client {
	ns.t.Helper()
	name := unique("member")
	ns.create(&rbacv1.Role{
		ObjectMeta: ns.meta(name),
		Rules:      []rbacv1.PolicyRule{{APIGroups: []string{"fission.io"}, Resources: []string{"*"}, Verbs: []string{"*"}}},
	})
	for i, role := range []rbacv1.RoleRef{{Kind: "ClusterRole", Name: clusterRole}, {Kind: "Role", Name: name}} {
		ns.create(&rbacv1.RoleBinding{
			ObjectMeta: ns.meta(fmt.Sprint(name, i)), RoleRef: role, Subjects: []rbacv1.Subject{{Kind: "User", Name: name}},
		})
	}
	as := dryRunAs(ns.t, name)
	testenv.Eventually(ns.t, func() error {
		return cmp.Or(as.Create(ns.t.Context(), ns.bareFunction("f")), as.Create(ns.t.Context(), ns.gatedPod("p")))
	})
	return as
}

// writeAttempt is a write in a tenant's namespace.
type writeAttempt func(ctx context.Context, as client.Client) error

func patching(obj client.Object, subresource, patch string) writeAttempt {
	return func(ctx context.Context, as client.Client) error {
		obj := obj.DeepCopyObject().(client.Object)
		change := client.RawPatch(types.StrategicMergePatchType, []byte(patch))
		if subresource != "" {
			return as.SubResource(subresource).Patch(ctx, obj, change)
		}
		return as.Patch(ctx, obj, change)
	}
}

func deleting(obj client.Object) writeAttempt {
	return func(ctx context.Context, as client.Client) error { return as.Delete(ctx, obj) }
}

func creating(obj client.Object) writeAttempt {
	return func(ctx context.Context, as client.Client) error {
		return as.Create(ctx, obj.DeepCopyObject().(client.Object))
	}
}

func labelled(name string, value any) string {
	return string(asJSON(object{"metadata": object{"labels": object{name: value}}}))
}

// operatorOnlyWrites returns the writes that are refused to a member on any plan.
func (ns *testNamespace) operatorOnlyWrites() map[string]writeAttempt {
	nsObject := ns.object()
	return map[string]writeAttempt{
		"pick a plan":               patching(nsObject, "", labelled(tenant.PlanLabel, "better")),
		"pick a plan by the status": patching(nsObject, "status", labelled(tenant.PlanLabel, "better")),
		"pick a plan by finalize": func(ctx context.Context, as client.Client) error {
			nsObject := ns.object()
			err := ns.read(nsObject)
			nsObject.Labels[tenant.PlanLabel], nsObject.ResourceVersion = "better", ""
			return cmp.Or(err, as.SubResource("finalize").Update(ctx, nsObject))
		},
		"end a suspension": patching(nsObject, "", labelled(tenant.SuspendedLabel, "false")),
		"clear the monthly cap": patching(nsObject, "status",
			`{"status":{"conditions":[{"type":"tenon.dev/MonthlyCapReached","status":"False"}]}}`),
		"clear all conditions":  patching(nsObject, "status", `{"status":{"conditions":null}}`),
		"change the owner":      patching(nsObject, "", `{"metadata":{"annotations":{"tenon.dev/owner-provider":"other"}}}`),
		"backdate a claim":      patching(nsObject, "", `{"metadata":{"annotations":{"tenon.dev/imported-claims":"a=1"}}}`),
		"take a consumer group": patching(nsObject, "", `{"metadata":{"annotations":{"tenon.dev/imported-consumers":"a=b"}}}`),
	}
}

// unconfinedOnlyWrites returns the writes that are refused to a member only if a plan confines the tenant.
func (ns *testNamespace) unconfinedOnlyWrites() map[string]writeAttempt {
	nsObject := ns.object()
	policy := &networkingv1.NetworkPolicy{ObjectMeta: ns.meta(rbac.InstancePolicy)}
	instance := ns.gatedPod("instance")
	instance.Labels = map[string]string{kube.InstanceLabel: "test"}
	testenv.Eventually(ns.t, func() error { return ns.tryCreate(instance) })
	return map[string]writeAttempt{
		"stop being a tenant":  patching(nsObject, "", labelled(tenant.Label, nil)),
		"lower Pod Security":   patching(nsObject, "", labelled("pod-security.kubernetes.io/enforce", "privileged")),
		"delete the namespace": deleting(nsObject),
		"have it collected": patching(nsObject, "",
			`{"metadata":{"ownerReferences":[{"apiVersion":"v1","kind":"Namespace","name":"gone","uid":"1"}]}}`),
		"widen the policy":  patching(policy, "", `{"spec":{"egress":[{}]}}`),
		"delete the policy": deleting(policy),
		"delete all policies": func(ctx context.Context, as client.Client) error {
			return as.DeleteAllOf(ctx, &networkingv1.NetworkPolicy{}, client.InNamespace(ns.name))
		},
		"add a wider policy": creating(&networkingv1.NetworkPolicy{
			ObjectMeta: ns.meta("wider"), Spec: networkingv1.NetworkPolicySpec{Egress: []networkingv1.NetworkPolicyEgressRule{{}}},
		}),
		"unbind the controller":       deleting(&rbacv1.RoleBinding{ObjectMeta: ns.meta(rbac.TenantBinding)}),
		"unlabel a pod":               patching(instance, "", labelled(kube.InstanceLabel, nil)),
		"unlabel a pod by its status": patching(instance, "status", labelled(kube.InstanceLabel, nil)),
	}
}

// confinementWrites returns writes to the objects and labels that only a confined tenant of the console has.
func (ns *testNamespace) confinementWrites() map[string]writeAttempt {
	writes := map[string]writeAttempt{
		"drop managed-by":        patching(ns.object(), "", labelled(tenant.ConsoleLabel, nil)),
		"drop the suspension":    patching(ns.object(), "", labelled(tenant.SuspendedLabel, nil)),
		"drop Pod Security":      patching(ns.object(), "", labelled("pod-security.kubernetes.io/enforce", nil)),
		"raise the quota":        patching(ns.planQuota(), "", `{"spec":{"hard":{"pods":"999"}}}`),
		"raise it by its status": patching(ns.planQuota(), "status", `{"status":{"hard":{"pods":"999"}}}`),
		"empty the LimitRange":   patching(ns.confiningObjects()["LimitRange tenon-plan"], "", `{"spec":{"limits":[]}}`),
	}
	for name, obj := range ns.confiningObjects() {
		writes["delete the "+name] = deleting(obj)
	}
	return writes
}

// awaitAdmission waits until each write is forbidden with the text refusal, or admitted if refusal is "". It waits because the
// API server's own view of a namespace can lag.
func awaitAdmission(t *testing.T, who string, as client.Client, writes map[string]writeAttempt, refusal string) {
	t.Helper()
	for name, try := range writes {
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
	ns := shared(t).user(t).testNamespace
	admin := ns.member("admin")
	owner := ns.member("cluster-admin")
	operator := client.NewDryRunClient(ns.srv.kube)
	// While pods can still be made.
	all := []map[string]writeAttempt{ns.operatorOnlyWrites(), ns.unconfinedOnlyWrites(), ns.confinementWrites()}
	ns.label(tenant.SuspendedLabel, "true")
	for _, writes := range all {
		awaitAdmission(t, "the operator", operator, writes, "")
		awaitAdmission(t, "an admin", admin, writes, "forbidden")
		awaitAdmission(t, "a cluster-admin of the namespace", owner, writes, byPolicy)
	}
	awaitAdmission(t, "a cluster-admin of the namespace", owner, map[string]writeAttempt{
		"label the namespace":      patching(ns.object(), "", labelled("colour", "blue")),
		"add a quota":              creating(&corev1.ResourceQuota{ObjectMeta: ns.meta("own")}),
		"deny ingress to its pods": creating(&networkingv1.NetworkPolicy{ObjectMeta: ns.meta("own")}),
	}, "")
	collector := dryRunAs(t, "system:serviceaccount:kube-system:generic-garbage-collector")
	for name, obj := range ns.confiningObjects() {
		awaitAdmission(t, "the garbage collector", collector, map[string]writeAttempt{"delete the " + name: deleting(obj)}, "")
	}
	ns.destroy() // which is the namespace controller's work
}

func TestClusterTeamKeepsItsRights(t *testing.T) {
	t.Parallel()
	ns := shared(t).tenant(t)
	owner := ns.member("cluster-admin")
	awaitAdmission(t, "a cluster-admin of the namespace", owner, ns.unconfinedOnlyWrites(), "")
	awaitAdmission(t, "a cluster-admin of the namespace", owner, ns.operatorOnlyWrites(), byPolicy)
}
