package apiserver

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/embed"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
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

// WithDirectVersions returns a client that lists one function's FunctionVersions straight from etcd, by the start of
// their names, and leaves all else to next. Every change of a function lists those, and for a label selector the API
// server decodes all the versions in the namespace.
func (s *Server) WithDirectVersions(next client.Client) client.Client {
	return directVersions{Client: next, etcd: s.space.etcd}
}

type directVersions struct {
	client.Client
	etcd *embed.Etcd
}

func (d directVersions) List(ctx context.Context, into client.ObjectList, o ...client.ListOption) error {
	list, ok := into.(*fissionv1.FunctionVersionList)
	opts := new(client.ListOptions).ApplyOptions(o)
	if !ok || opts.Namespace == "" || opts.LabelSelector == nil || opts.FieldSelector != nil || opts.Limit > 0 {
		return d.Client.List(ctx, into, o...)
	}
	function, ok := opts.LabelSelector.RequiresExactMatch(fissionv1.FunctionNameLabel)
	if !ok {
		return d.Client.List(ctx, into, o...)
	}
	versions := schema.GroupResource{Group: fissionv1.GroupVersion.Group, Resource: "functionversions"}
	const afterNine = ":" // the character that follows 9 in ASCII
	stem := keyPrefixOf(versions, opts.Namespace) + "/" + function + "-v"
	found, err := d.etcd.Server.Range(ctx, &etcdserverpb.RangeRequest{
		Key: []byte(stem + "0"), RangeEnd: []byte(stem + afterNine), Serializable: true,
	})
	if err != nil {
		return fmt.Errorf("read the FunctionVersions from etcd: %w", err)
	}
	*list = fissionv1.FunctionVersionList{}
	for _, kv := range found.Kvs {
		var v fissionv1.FunctionVersion
		if err := json.Unmarshal(kv.Value, &v); err != nil {
			return fmt.Errorf("decode a stored FunctionVersion: %w", err)
		}
		v.ResourceVersion = strconv.FormatInt(kv.ModRevision, 10)
		if opts.LabelSelector.Matches(labels.Set(v.Labels)) {
			list.Items = append(list.Items, v)
		}
	}
	return nil
}
