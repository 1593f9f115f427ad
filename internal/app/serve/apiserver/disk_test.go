package apiserver

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/tenon-faas/tenon/internal/base/datadir"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestAFullDatabaseStillSuspendsAndDeletes(t *testing.T) {
	server := startServer(t, 8<<20)
	core, err := coreclient.NewForConfig(server.Config)
	testenv.Must(t, err)
	ctx, namespaces := t.Context(), core.Namespaces()
	_, err = namespaces.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "greedy"}}, metav1.CreateOptions{})
	testenv.Must(t, err)
	object := func(size int) *corev1.ConfigMap {
		return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "c"}, Data: map[string]string{"a": strings.Repeat("a", size)}}
	}
	testenv.Must(t, server.Ready())

	for i := 0; err == nil && i < 200; i++ {
		_, err = core.ConfigMaps("greedy").Create(ctx, object(900<<10), metav1.CreateOptions{})
	}
	if !apierrors.HasStatusCause(err, datadir.CauseDiskFull) {
		t.Fatalf("writes ended with %v", err)
	}
	for range 4 { // past the limit for good, whatever a compaction finds
		_, err = core.ConfigMaps("greedy").Create(datadir.WithReserve(ctx), object(900<<10), metav1.CreateOptions{})
		testenv.Must(t, err)
	}
	testenv.Eventually(t, func() error { // etcd counts a write only when it commits its batch
		if readiness := fmt.Sprint(server.Ready()); !strings.Contains(readiness, "database is full") {
			return fmt.Errorf("the readiness is %s", readiness)
		}
		return nil
	})
	suspend := []byte(`{"metadata": {"labels": {"suspended": "true"}}}`)
	_, err = namespaces.Patch(ctx, "greedy", types.MergePatchType, suspend, metav1.PatchOptions{})
	testenv.Must(t, err)
	testenv.Must(t, namespaces.Delete(ctx, "greedy", metav1.DeleteOptions{}))

	testenv.Eventually(t, server.Ready)
	_, err = core.ConfigMaps(metav1.NamespaceDefault).Create(ctx, object(1), metav1.CreateOptions{})
	testenv.Must(t, err)
}
