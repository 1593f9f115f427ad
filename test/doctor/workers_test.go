//go:build cluster

package doctor

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
	"github.com/tenon-faas/tenon/internal/base/podnames"
	"github.com/tenon-faas/tenon/test/testenv"
)

// workerNamespace returns the namespace of the workers. If they are off, it makes one for the length of the test.
func (c *cluster) workerNamespace(t *testing.T) string {
	t.Helper()
	ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: rbac.WorkerNamespace(c.namespace)}}
	key := client.ObjectKeyFromObject(ns)
	err := c.admin.Get(t.Context(), key, &corev1.Namespace{})
	if !apierrors.IsNotFound(err) {
		testenv.Must(t, err)
		return ns.Name
	}
	c.create(t, ns)
	return ns.Name
}

func TestTheControllerCannotRunCodeAmongTheWorkers(t *testing.T) {
	c := connect(t)
	namespace := c.workerNamespace(t)
	controller := client.NewDryRunClient(c.as(t, rbac.Controller))
	checkAdmission(t, "binding itself", controller.Create(t.Context(), c.tenantBinding(namespace)), "never are")

	reviews, err := authorizationclient.NewForConfig(c.configAs(rbac.Controller))
	testenv.Must(t, err)
	for _, p := range []rbac.Permission{
		{Verb: "create", Resource: "pods"}, {Verb: "patch", Resource: "pods"}, {Verb: "create", Resource: "pods/exec"},
		{Verb: "patch", Resource: "pods/ephemeralcontainers"}, {Verb: "create", Resource: "secrets"},
		{Verb: "create", Group: "apps", Resource: "deployments"}, {Verb: "patch", Group: "apps", Resource: "deployments"},
		{Verb: "update", Group: "apps", Resource: "deployments"}, {Verb: "create", Group: "apps", Resource: "replicasets"},
	} {
		p.Namespace = namespace
		allowed, err := rbac.Self(reviews)(t.Context(), p)
		testenv.Must(t, err)
		testenv.Equal(t, "it may "+p.String(), allowed, false)
	}

	// With more rights than the chart gives, the policy alone is judged.
	writers := metav1.ObjectMeta{Namespace: namespace, Name: "secret-writers"}
	rule := rbacv1.PolicyRule{Verbs: []string{"create"}, APIGroups: []string{""}, Resources: []string{"secrets"}}
	c.create(t, &rbacv1.Role{ObjectMeta: writers, Rules: []rbacv1.PolicyRule{rule}})
	c.create(t, &rbacv1.RoleBinding{
		ObjectMeta: writers, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: writers.Name},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.GroupKind, Name: writers.Name}},
	})
	writer := client.NewDryRunClient(c.as(t, rbac.Controller, writers.Name))
	write := func(name string) error {
		return writer.Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}})
	}
	testenv.Eventually(t, func() error { return client.IgnoreAlreadyExists(write(podnames.WorkerSecret)) })
	checkAdmission(t, "another Secret", write("registry"), "for its workers tenon-worker")
}
