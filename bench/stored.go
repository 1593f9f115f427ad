package main

import (
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
)

// stored counts everything that one tenant has in the API, whoever created it, except for Events, which expire. Each
// object is sized as etcd stores it: Kubernetes' own kinds as protobuf, and the others as JSON.
func (s *scaleRun) stored(ctx context.Context) ([]row, error) {
	ns := namespaceNamed(s.tenants[1].Name)
	if err := s.kube.Get(ctx, client.ObjectKeyFromObject(ns), ns); err != nil {
		return nil, err
	}
	provisioned, err := s.provisioned(ctx, ns)
	if err != nil {
		return nil, err
	}
	objects := []runtime.Object{ns}
	for _, obj := range provisioned {
		objects = append(objects, obj)
	}
	lists := []client.ObjectList{
		&fissionv1.EnvironmentList{}, &fissionv1.PackageList{}, &fissionv1.FunctionList{},
		&fissionv1.HTTPTriggerList{}, &corev1.ConfigMapList{},
	}
	for _, list := range lists {
		if err := s.kube.List(ctx, list, client.InNamespace(ns.Name)); err != nil {
			return nil, err
		}
		items, _ := meta.ExtractList(list) // it is a list
		objects = append(objects, items...)
	}
	account := &corev1.ServiceAccount{}
	if s.kube.Get(ctx, client.ObjectKey{Namespace: ns.Name, Name: "default"}, account) == nil {
		objects = append(objects, account)
	}
	size := 0
	for _, obj := range objects {
		size += sizeOf(obj)
	}
	return []row{{
		name:     "what a tenant has stored",
		measured: fmt.Sprintf("%d objects, %.1f KiB", len(objects), float64(size)/1024),
	}}, nil
}

func sizeOf(obj runtime.Object) int {
	if _, custom := obj.(json.Unmarshaler); !custom {
		return obj.(interface{ Size() int }).Size()
	}
	text, _ := json.Marshal(obj) // it was decoded from that
	return len(text)
}
