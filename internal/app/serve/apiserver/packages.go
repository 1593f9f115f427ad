package apiserver

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/embed"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
)

// WithDirectPackages returns a reader that gets a Package straight from etcd, and leaves all else to next. A cold start
// reads one, and a request to the API server would cost more than all the rest that this process does for that start.
func (s *Server) WithDirectPackages(next client.Reader) client.Reader {
	return directPackages{Reader: next, etcd: s.space.etcd}
}

type directPackages struct {
	client.Reader
	etcd *embed.Etcd
}

func (d directPackages) Get(ctx context.Context, key client.ObjectKey, obj client.Object, o ...client.GetOption) error {
	pkg, ok := obj.(*fissionv1.Package)
	if !ok {
		return d.Reader.Get(ctx, key, obj, o...)
	}
	packages := schema.GroupResource{Group: fissionv1.GroupVersion.Group, Resource: "packages"}
	// etcd has one member, so a serializable read sees every write that has been acknowledged or watched.
	found, err := d.etcd.Server.Range(ctx, &etcdserverpb.RangeRequest{
		Key: []byte(keyPrefixOf(packages, key.Namespace) + "/" + key.Name), Serializable: true,
	})
	if err != nil {
		return fmt.Errorf("read the Package from etcd: %w", err)
	}
	if len(found.Kvs) == 0 {
		return apierrors.NewNotFound(packages, key.Name)
	}
	*pkg = fissionv1.Package{}
	if err := json.Unmarshal(found.Kvs[0].Value, pkg); err != nil {
		return fmt.Errorf("decode the stored Package: %w", err)
	}
	pkg.ResourceVersion = strconv.FormatInt(found.Kvs[0].ModRevision, 10)
	return nil
}
