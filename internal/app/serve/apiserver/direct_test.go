package apiserver

import (
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/testenv"
)

// startServer runs a server until the test ends.
func startServer(t *testing.T, maxBytes int64) *Server {
	dir, err := os.MkdirTemp("", "etcd") // short enough for a socket's path
	testenv.Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	opts := Options{
		EtcdDir: filepath.Join(dir, "data"), SocketDir: dir, Token: "token", MaxBytes: maxBytes,
		Plans: tenant.NewPlans(plan.Builtin(0)), Log: slog.New(slog.DiscardHandler),
	}
	opts.Listener, err = net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	opts.Certificate, err = NewCertificate()
	testenv.Must(t, err)
	server, err := Start(t.Context(), opts)
	testenv.Must(t, err)
	t.Cleanup(server.Stop)
	return server
}

func TestADirectReadOfCodeEqualsARequest(t *testing.T) {
	server, ctx := startServer(t, 0), t.Context()
	cluster, err := kube.New(server.Config)
	testenv.Must(t, err)
	api := cluster.Client
	direct := server.WithDirectCode(api)
	testenv.Must(t, api.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop"}}))
	testenv.Must(t, direct.Get(ctx, client.ObjectKey{Name: "shop"}, &corev1.Namespace{}))

	want := &fissionv1.Package{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "p"}}
	want.Spec.Environment.Name = "env"
	want.Spec.Deployment.Literal = []byte("code")
	testenv.Must(t, api.Create(ctx, want))
	got, key := &fissionv1.Package{}, client.ObjectKeyFromObject(want)
	testenv.Must(t, direct.Get(ctx, key, got))
	got.TypeMeta = want.TypeMeta
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	testenv.Must(t, api.Delete(ctx, want))
	if err := direct.Get(ctx, key, got); !apierrors.IsNotFound(err) {
		t.Errorf("after the delete: %v", err)
	}

	version := &fissionv1.FunctionVersion{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "f-v1"}}
	version.Spec = fissionv1.FunctionVersionSpec{FunctionName: "f", Sequence: 1, PublishedAt: metav1.Now()}
	testenv.Must(t, api.Create(ctx, version))
	read := &fissionv1.FunctionVersion{}
	testenv.Must(t, direct.Get(ctx, client.ObjectKeyFromObject(version), read))
	read.TypeMeta = version.TypeMeta
	if !reflect.DeepEqual(read, version) {
		t.Errorf("got %+v, want %+v", read, version)
	}
}

func TestADirectListOfVersionsEqualsARequest(t *testing.T) {
	server, ctx := startServer(t, 0), t.Context()
	api, err := kube.NewClient(server.Config)
	testenv.Must(t, err)
	for _, function := range []string{"f", "f-v1", "f-very", "g"} {
		for _, sequence := range []int64{1, 9, 10} {
			v := &fissionv1.FunctionVersion{}
			v.Namespace, v.Name = "default", fissionv1.VersionName(function, sequence)
			v.Spec.FunctionName, v.Spec.Sequence, v.Spec.PublishedAt = function, sequence, metav1.Now()
			v.BindTo("uid")
			testenv.Must(t, api.Create(ctx, v))
		}
	}
	var got, want fissionv1.FunctionVersionList
	ofF := []client.ListOption{client.InNamespace("default"), client.MatchingLabels{fissionv1.FunctionNameLabel: "f"}}
	testenv.Must(t, server.WithDirectVersions(nil).List(ctx, &got, ofF...))
	testenv.Must(t, api.List(ctx, &want, ofF...))
	if len(got.Items) != 3 || !reflect.DeepEqual(got.Items, want.Items) {
		t.Errorf("got %+v, want %+v", got.Items, want.Items)
	}
}
