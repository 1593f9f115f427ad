//go:build cluster

package doctor

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/test/testenv"
)

const (
	admitted = ""
	anOwner  = `ownerReferences: [{apiVersion: v1, kind: Namespace, name: gone, uid: "1"}]`
)

// checkAdmission checks that a write was admitted, or that a policy refused it with the given words.
func checkAdmission(t *testing.T, what string, err error, refusal string) {
	t.Helper()
	switch {
	case refusal == admitted && err != nil:
		t.Errorf("%s: %v", what, err)
	case refusal != admitted && !refused(err, refusal):
		t.Errorf("%s: got %v, want a policy to say %q", what, err, refusal)
	}
}

func refused(err error, words string) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), "ValidatingAdmissionPolicy") && strings.Contains(err.Error(), words)
}

func patch(t *testing.T, text string) client.Patch {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(text))
	testenv.Must(t, err)
	return client.RawPatch(types.StrategicMergePatchType, data)
}

func (c *cluster) tenantBinding(namespace string) *rbacv1.RoleBinding {
	return &rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: rbac.TenantBinding},
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: rbac.TenantRole},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: c.namespace, Name: rbac.ControllerAccount}},
	}
}

// newTenant returns a tenant in which the controller is bound: by the test, or by the real one.
func (c *cluster) newTenant(t *testing.T) *corev1.Namespace {
	t.Helper()
	ns := c.newNamespace(t, "tenant", map[string]string{tenant.Label: "true"})
	controller := c.as(t, rbac.Controller)
	testenv.Eventually(t, func() error {
		return client.IgnoreAlreadyExists(controller.Create(t.Context(), c.tenantBinding(ns.Name)))
	})
	return ns
}

// newScratchNamespace returns a namespace, and a client for the controller's account that has a tenant's rights there. The
// rights come through a group that the real controller is not in, so the real controller cannot interfere.
func (c *cluster) newScratchNamespace(t *testing.T) (string, client.Client) {
	t.Helper()
	name := c.newNamespace(t, "workshop", nil).Name
	binding := c.tenantBinding(name)
	binding.Name = "workshop"
	binding.Subjects = []rbacv1.Subject{{Kind: rbacv1.GroupKind, Name: name}}
	c.create(t, binding)
	controller := c.as(t, rbac.Controller, name)
	testenv.Eventually(t, func() error { return controller.List(t.Context(), &corev1.SecretList{}, client.InNamespace(name)) })
	return name, controller
}

func TestControllerBindsItselfOnlyInTenants(t *testing.T) {
	c := connect(t)
	ctx := t.Context()
	controller := client.NewDryRunClient(c.as(t, rbac.Controller))
	ns := c.newTenant(t)
	for namespace, refusal := range map[string]string{
		c.newNamespace(t, "plain", nil).Name:                                       "a namespace with the label",
		c.newNamespace(t, "off", map[string]string{tenant.Label: "false"}).Name:    "a namespace with the label",
		c.newNamespace(t, "kube-on", map[string]string{tenant.Label: "true"}).Name: "never are",
		c.namespace: "never are", rbac.StandbyNamespace(c.namespace): "never are",
	} {
		checkAdmission(t, "in "+namespace, controller.Create(ctx, c.tenantBinding(namespace)), refusal)
	}

	const only = "only the RoleBinding tenon:controller"
	checkAdmission(t, "a repair", controller.Update(ctx, c.tenantBinding(ns.Name)), admitted)
	for what, change := range map[string]func(*rbacv1.RoleBinding){
		"a second subject": func(b *rbacv1.RoleBinding) {
			b.Subjects = append(b.Subjects, rbacv1.Subject{Kind: "User", Name: "guest"})
		},
		"no subject":           func(b *rbacv1.RoleBinding) { b.Subjects = nil },
		"the router":           func(b *rbacv1.RoleBinding) { b.Subjects[0].Name = rbac.Router.Account() },
		"a tenant's namesake":  func(b *rbacv1.RoleBinding) { b.Subjects[0].Namespace = ns.Name },
		"a user with its name": func(b *rbacv1.RoleBinding) { b.Subjects[0].Kind = rbacv1.UserKind },
	} {
		binding := c.tenantBinding(ns.Name)
		change(binding)
		checkAdmission(t, "creating with "+what, controller.Create(ctx, binding.DeepCopy()), only)
		checkAdmission(t, "updating to "+what, controller.Update(ctx, binding), only)
	}
	binding := c.tenantBinding(ns.Name)
	binding.Name = "another"
	checkAdmission(t, "another name", controller.Create(ctx, binding), only)
	binding = c.tenantBinding(ns.Name)
	binding.RoleRef.Name = "tenon:storage" // RBAC alone allows it, since the controller holds all of that
	checkAdmission(t, "another role", controller.Create(ctx, binding), only)

	testenv.Must(t, c.admin.Patch(ctx, ns, patch(t, `metadata: {labels: {`+tenant.Label+`: null}}`)))
	testenv.Eventually(t, func() error {
		if err := controller.Create(ctx, c.tenantBinding(ns.Name)); !refused(err, "only in a tenant") {
			return fmt.Errorf("binding after the label is gone: %w", err)
		}
		return nil
	})
	// If it is not found, the real controller has deleted it.
	checkAdmission(t, "deleting after the label is gone", client.IgnoreNotFound(controller.Delete(ctx, c.tenantBinding(ns.Name))), admitted)
}

func TestControllerWritesOnlyANamespacesStatus(t *testing.T) {
	c := connect(t)
	controller := client.NewDryRunClient(c.as(t, rbac.Controller))
	ns := c.newNamespace(t, "plain", map[string]string{"team": "a"})
	const only = "only a namespace's status"
	for change, refusal := range map[string]string{
		`status: {conditions: [{type: tenon.dev/Ready, status: "True"}]}`: admitted,
		`metadata: {labels: {fission.io/managed: "true"}}`:                only,
		`metadata: {labels: {team: null}}`:                                only,
		`metadata: {annotations: {note: a}}`:                              only,
		`metadata: {finalizers: [tenon.dev/keep]}`:                        only,
		`metadata: {` + anOwner + `}`:                                     only,
	} {
		checkAdmission(t, change, controller.Status().Patch(t.Context(), ns.DeepCopy(), patch(t, change)), refusal)
	}
}

func TestControllerSetsOnlyATenantsPlanAndSuspension(t *testing.T) {
	c := connect(t)
	name, controller := c.newScratchNamespace(t)
	ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
	controller = client.NewDryRunClient(controller)
	const suspend, only = `metadata: {labels: {tenon.dev/suspended: "true"}}`, "only a tenant's labels"
	for change, refusal := range map[string]string{
		suspend: admitted,
		`metadata: {labels: {tenon.dev/plan: team}}`:                           admitted,
		`metadata: {labels: {fission.io/managed: "true"}}`:                     only,
		`metadata: {labels: {pod-security.kubernetes.io/enforce: privileged}}`: only,
		`metadata: {annotations: {note: a}}`:                                   only,
		`metadata: {` + anOwner + `}`:                                          only,
	} {
		checkAdmission(t, change, controller.Patch(t.Context(), ns.DeepCopy(), patch(t, change)), refusal)
	}
	if err := controller.Patch(t.Context(), c.newNamespace(t, "plain", nil), patch(t, suspend)); !apierrors.IsForbidden(err) {
		t.Errorf("suspending a namespace that is no tenant: got %v, want Forbidden", err)
	}
}

func TestControllerCreatesOnlyItsOwnNames(t *testing.T) {
	namespace, controller := connect(t).newScratchNamespace(t)
	named := func(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: namespace, Name: name} }
	for obj, refusal := range map[client.Object]string{
		&corev1.ServiceAccount{ObjectMeta: named(rbac.FetcherAccount)}:      admitted,
		&corev1.ServiceAccount{ObjectMeta: named(rbac.BuilderAccount)}:      admitted,
		&corev1.ServiceAccount{ObjectMeta: named("deployer")}:               "only the ServiceAccounts",
		&networkingv1.NetworkPolicy{ObjectMeta: named(rbac.InstancePolicy)}: admitted,
		&networkingv1.NetworkPolicy{ObjectMeta: named("allow-all")}:         "only the NetworkPolicy",
		&networkingv1.NetworkPolicy{ObjectMeta: named(rbac.EgressPolicy)}:   admitted,
		&corev1.LimitRange{ObjectMeta: named(rbac.PlanLimits)}:              admitted,
		&corev1.LimitRange{ObjectMeta: named("other")}:                      "only the ResourceQuota and the LimitRange",
		&corev1.ResourceQuota{ObjectMeta: named("other")}:                   "only the ResourceQuota and the LimitRange",
	} {
		checkAdmission(t, obj.GetName(), controller.Create(t.Context(), obj), refusal)
	}
}

// newPod returns one of Tenon's pods with a change laid over it. It is never scheduled.
func newPod(t *testing.T, namespace, change string) *corev1.Pod {
	t.Helper()
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, GenerateName: "instance-"}}
	testenv.Must(t, yaml.UnmarshalStrict([]byte(`
metadata: {labels: {tenon.dev/instance: a}}
spec:
  serviceAccountName: fission-fetcher
  automountServiceAccountToken: false
  schedulingGates: [{name: tenon.dev/test}]
  initContainers: [{name: setup, image: none}]
  containers: [{name: main, image: none}]`), pod))
	testenv.Must(t, yaml.Unmarshal([]byte(change), pod))
	return pod
}

func TestControllerTouchesOnlyHarmlessPods(t *testing.T) {
	c := connect(t)
	ctx := t.Context()
	namespace, controller := c.newScratchNamespace(t)
	controller = client.NewDryRunClient(controller)
	for _, name := range []string{rbac.FetcherAccount, rbac.BuilderAccount, "deployer"} {
		c.create(t, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}})
	}

	for change, refusal := range map[string]string{
		`spec: {}`: admitted,
		`spec: {serviceAccountName: fission-builder}`:                                                          admitted,
		`spec: {volumes: [{name: a, emptyDir: {}}, {name: b, projected: {sources: [{secret: {name: s}}]}}]}`:   admitted,
		`spec: {containers: [{ports: [{containerPort: 80}], securityContext: {capabilities: {drop: [ALL]}}}]}`: admitted,
		`spec: {containers: [{securityContext: {capabilities: {add: [NET_BIND_SERVICE]}}}]}`:                   admitted,

		`metadata: {labels: null}`:                   "with the label",
		`spec: {serviceAccountName: deployer}`:       "only as the ServiceAccount",
		`spec: {automountServiceAccountToken: true}`: "no API token",
		`spec: {automountServiceAccountToken: null}`: "no API token",
		`spec: {hostNetwork: true}`:                  "not the host's",
		`spec: {hostPID: true}`:                      "not the host's",
		`spec: {hostIPC: true}`:                      "not the host's",

		`spec: {containers: [{ports: [{containerPort: 80, hostPort: 80}]}]}`:                     "not the host's",
		`spec: {volumes: [{name: a, hostPath: {path: /}}]}`:                                      "only emptyDir",
		`spec: {volumes: [{name: a, projected: {sources: [{serviceAccountToken: {path: t}}]}}]}`: "no API token",
		`spec: {containers: [{securityContext: {privileged: true}}]}`:                            "unprivileged",
		`spec: {initContainers: [{securityContext: {privileged: true}}]}`:                        "unprivileged",
		`spec: {containers: [{securityContext: {capabilities: {add: [SYS_ADMIN]}}}]}`:            "unprivileged",
	} {
		checkAdmission(t, "creating with "+change, controller.Create(ctx, newPod(t, namespace, change)), refusal)
	}

	own := newPod(t, namespace, `spec: {}`)
	stripped := newPod(t, namespace, `metadata: {labels: null}`)
	// No policy concerns the administrator, who makes this one.
	foreign := newPod(t, namespace, `{metadata: {labels: null}, spec: {serviceAccountName: deployer, automountServiceAccountToken: true}}`)
	for _, pod := range []*corev1.Pod{own, stripped, foreign} {
		c.create(t, pod)
	}
	for change, refusal := range map[string]string{
		`metadata: {labels: {tenon.dev/function: hello}}`:    admitted,
		`spec: {containers: [{name: main, image: another}]}`: "only a pod's labels",
		`metadata: {annotations: {note: a}}`:                 "only a pod's labels",
		`metadata: {` + anOwner + `}`:                        "only a pod's labels",
	} {
		checkAdmission(t, "patching "+change, controller.Patch(ctx, own.DeepCopy(), patch(t, change)), refusal)
	}
	checkAdmission(t, "labelling a tenant's pod",
		controller.Patch(ctx, foreign.DeepCopy(), patch(t, `metadata: {labels: {tenon.dev/instance: a}}`)), "only pods with the label")
	checkAdmission(t, "deleting its pod", controller.Delete(ctx, own), admitted)
	checkAdmission(t, "deleting its pod that lost the label", controller.Delete(ctx, stripped), admitted)
	checkAdmission(t, "deleting a tenant's pod", controller.Delete(ctx, foreign), "may delete only")
}
