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

// WithDirectCode returns a reader that gets a Package or a FunctionVersion straight from etcd, and leaves all else to
// next. A cold start reads one, and a request to the API server would cost more than all the rest that this process
// does for that start.
func (s *Server) WithDirectCode(next client.Reader) client.Reader {
	return directCode{Reader: next, etcd: s.space.etcd}
}

type directCode struct {
	client.Reader
	etcd *embed.Etcd
}

func (d directCode) Get(ctx context.Context, key client.ObjectKey, obj client.Object, o ...client.GetOption) error {
	resource := schema.GroupResource{Group: fissionv1.GroupVersion.Group}
	switch obj := obj.(type) {
	case *fissionv1.Package:
		resource.Resource = "packages"
		*obj = fissionv1.Package{}
	case *fissionv1.FunctionVersion:
		resource.Resource = "functionversions"
		*obj = fissionv1.FunctionVersion{}
	default:
		return d.Reader.Get(ctx, key, obj, o...)
	}
	// etcd has one member, so a serializable read sees every write that has been acknowledged or watched.
	found, err := d.etcd.Server.Range(ctx, &etcdserverpb.RangeRequest{
		Key: []byte(keyPrefixOf(resource, key.Namespace) + "/" + key.Name), Serializable: true,
	})
	if err != nil {
		return fmt.Errorf("read %s from etcd: %w", resource, err)
	}
	if len(found.Kvs) == 0 {
		return apierrors.NewNotFound(resource, key.Name)
	}
	if err := json.Unmarshal(found.Kvs[0].Value, obj); err != nil {
		return fmt.Errorf("decode the stored %s: %w", resource, err)
	}
	obj.SetResourceVersion(strconv.FormatInt(found.Kvs[0].ModRevision, 10))
	return nil
}
