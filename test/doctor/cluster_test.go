//go:build cluster

// Package doctor tests `tenon doctor`, the chart's RBAC and its admission policies
// against a cluster in which the chart is installed. It takes permissions away from
// Tenon for a moment, so nothing else may use that cluster meanwhile.
//
// It needs kubectl, an administrator's kubeconfig in TENON_TEST_KUBECONFIG, the
// release's namespace in TENON_TEST_NAMESPACE, and tenon in TENON_TEST_BINARY.
package doctor

import (
	"context"
	"os"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
	"github.com/tenon-faas/tenon/test/testenv"
)

type cluster struct {
	kubeconfig, namespace string
	config                *rest.Config
	admin                 client.Client
}

func variable(t *testing.T, name string) string {
	t.Helper()
	if os.Getenv(name) == "" {
		testenv.Missing(t, name)
	}
	return os.Getenv(name)
}

func connect(t *testing.T) *cluster {
	t.Helper()
	c := &cluster{kubeconfig: variable(t, "TENON_TEST_KUBECONFIG"), namespace: variable(t, "TENON_TEST_NAMESPACE")}
	var err error
	c.config, err = clientcmd.BuildConfigFromFlags("", c.kubeconfig)
	testenv.Must(t, err)
	c.config.QPS = -1
	c.config.WarningHandlerWithContext = rest.NoWarnings{}
	c.admin, err = client.New(c.config, client.Options{})
	testenv.Must(t, err)
	return c
}

// configAs impersonates a role's account. With no groups given, it has its usual ones.
func (c *cluster) configAs(role rbac.Role, groups ...string) *rest.Config {
	config := rest.CopyConfig(c.config)
	config.Impersonate = rest.ImpersonationConfig{UserName: "system:serviceaccount:" + c.namespace + ":" + role.Account(), Groups: groups}
	return config
}

func (c *cluster) as(t *testing.T, role rbac.Role, groups ...string) client.Client {
	t.Helper()
	impersonated, err := client.New(c.configAs(role, groups...), client.Options{Mapper: c.admin.RESTMapper()})
	testenv.Must(t, err)
	return impersonated
}

// create makes obj as the administrator, for the length of the test.
func (c *cluster) create(t *testing.T, obj client.Object) {
	t.Helper()
	testenv.Must(t, c.admin.Create(t.Context(), obj))
	t.Cleanup(func() { testenv.Must(t, client.IgnoreNotFound(c.admin.Delete(context.Background(), obj))) })
}

func (c *cluster) newNamespace(t *testing.T, prefix string, labels map[string]string) *corev1.Namespace {
	t.Helper()
	ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: prefix + "-", Labels: labels}}
	c.create(t, ns)
	return ns
}
