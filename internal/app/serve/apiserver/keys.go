package apiserver

import (
	"context"
	"path"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/embed"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

const etcdPrefix = "/registry"

// keyPrefixOf returns the start of the keys under which the API server keeps a namespace's objects of one resource.
func keyPrefixOf(resource schema.GroupResource, namespace string) string {
	return path.Join(etcdPrefix, resource.Group, resource.Resource, namespace)
}

// countKeys counts the keys below prefix. It is as exact as a list, and reads only etcd's index.
func countKeys(ctx context.Context, etcd *embed.Etcd, prefix string) (int, error) {
	const afterSlash = "0" // the character that follows / in ASCII
	found, err := etcd.Server.Range(ctx, &etcdserverpb.RangeRequest{
		Key: []byte(prefix + "/"), RangeEnd: []byte(prefix + afterSlash), CountOnly: true,
	})
	if err != nil {
		return 0, err
	}
	return int(found.Count), nil
}
