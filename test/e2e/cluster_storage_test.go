//go:build cluster

package e2e

import (
	"crypto/tls"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/pki"
	"github.com/tenon-faas/tenon/internal/store/blobs"
	"github.com/tenon-faas/tenon/test/testenv"
)

// storageAsController reaches storage with the certificate that the chart made for the controller.
func (r *release) storageAsController(t *testing.T) *blobs.Client {
	t.Helper()
	var secret corev1.Secret
	testenv.Must(t, r.kube.Get(t.Context(), client.ObjectKey{Namespace: releaseNamespace, Name: "tenon-controller-tls"}, &secret))
	certificate, err := tls.X509KeyPair(secret.Data["tls.crt"], secret.Data["tls.key"])
	testenv.Must(t, err)
	identity, err := pki.New(certificate, secret.Data["ca.crt"])
	testenv.Must(t, err)
	address := r.pods(t, storages)[0].Status.PodIP + ":8443"
	return blobs.NewClient(address, identity.Client(blobs.Protocol, pki.Storage), time.Minute)
}

func TestClusterReleaseFreesWhatNothingNames(t *testing.T) {
	t.Parallel()
	r := cluster(t)
	archives := r.storageAsController(t)
	ns := r.namespace(t, unique("plain"))
	id, sum, err := archives.Put(t.Context(), strings.NewReader("code"))
	testenv.Must(t, err)
	deleted := fissionv1.Blob{URL: blobs.URL(id), SHA256: sum}
	adopted := r.storageUpload(t, 0)
	pkg := ns.storagePackage("deleted", deleted)
	ns.delete(pkg)
	ns.storagePackage("adopted", adopted)
	testenv.Must(t, archives.Release(t.Context(), []fissionv1.Blob{deleted, adopted}))
	testenv.Must(t, r.storageHas(t, deleted, 404))
	testenv.Must(t, r.storageHas(t, adopted, 200))
	omits(t, r.output.String(), "cannot prune archives")
}
