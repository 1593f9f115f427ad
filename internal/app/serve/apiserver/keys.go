package apiserver

import (
	"context"
	"path"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/embed"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

const etcdPrefix = "/registry"

// folderOf returns where the API server keeps a namespace's objects of one resource.
func folderOf(resource schema.GroupResource, namespace string) string {
	return path.Join(etcdPrefix, resource.Group, resource.Resource, namespace)
}

// countKeys is as exact as a list, and reads only etcd's index.
func countKeys(ctx context.Context, etcd *embed.Etcd, folder string) (int, error) {
	const afterSlash = "0"
	found, err := etcd.Server.Range(ctx, &etcdserverpb.RangeRequest{Key: []byte(folder + "/"), RangeEnd: []byte(folder + afterSlash), CountOnly: true})
	if err != nil {
		return 0, err
	}
	return int(found.Count), nil
}
