// Package routingtest is an in-memory Kubernetes API for the tests of the router and its controller.
//
// It opens no socket, so it works inside a testing/synctest bubble. It serves the lists and watches that routes are
// made from, and applies writes to the status of HTTPTriggers.
package routingtest

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/base/kube"
)

// API holds Functions, their settings, versions and aliases, and HTTPTriggers. The zero value is empty.
type API struct {
	// mu guards all fields.
	mu      sync.Mutex
	objects map[key]client.Object
	// events holds every change. The resource version of each is its index plus one.
	events []event
	// changed is closed and replaced at each change. It is nil while no watch waits.
	changed      chan struct{}
	statusWrites int
}

type key struct{ resource, namespace, name string }

type event struct {
	resource string
	json     []byte
}

func kindOf(resource string) schema.GroupVersionKind {
	switch resource {
	case "functions":
		return fissionv1.GroupVersion.WithKind("Function")
	case "functionversions":
		return fissionv1.GroupVersion.WithKind("FunctionVersion")
	case "functionaliases":
		return fissionv1.GroupVersion.WithKind("FunctionAlias")
	case "httptriggers":
		return fissionv1.GroupVersion.WithKind("HTTPTrigger")
	case "functionsettings":
		return tenonv1.GroupVersion.WithKind("FunctionSettings")
	}
	return schema.GroupVersionKind{Version: "v1", Kind: "Namespace"}
}

func keyOf(obj client.Object) key {
	k := key{"functionsettings", obj.GetNamespace(), obj.GetName()}
	switch obj.(type) {
	case *fissionv1.Function:
		k.resource = "functions"
	case *fissionv1.FunctionVersion:
		k.resource = "functionversions"
	case *fissionv1.FunctionAlias:
		k.resource = "functionaliases"
	case *fissionv1.HTTPTrigger:
		k.resource = "httptriggers"
	}
	return k
}

// Connect returns a connection to the API whose watches do not run yet.
func (a *API) Connect(t testing.TB) *kube.Routing {
	t.Helper()
	cluster, err := kube.NewForRouter(&rest.Config{Host: "http://api.test", Transport: a, QPS: -1})
	if err != nil {
		t.Fatal(err)
	}
	return cluster
}

// Put creates an object, or replaces it and raises its generation. A trigger keeps its status.
func (a *API) Put(obj client.Object) {
	a.mu.Lock()
	defer a.mu.Unlock()
	obj = obj.DeepCopyObject().(client.Object)
	old := a.objects[keyOf(obj)]
	if old == nil {
		obj.SetUID(types.UID("uid-" + strconv.Itoa(len(a.events))))
		obj.SetCreationTimestamp(metav1.Now())
		obj.SetGeneration(1)
		a.publishLocked("ADDED", obj)
		return
	}
	obj.SetUID(old.GetUID())
	obj.SetCreationTimestamp(old.GetCreationTimestamp())
	obj.SetGeneration(old.GetGeneration() + 1)
	if trigger, ok := obj.(*fissionv1.HTTPTrigger); ok {
		trigger.Status = old.(*fissionv1.HTTPTrigger).Status
	}
	a.publishLocked("MODIFIED", obj)
}

// Delete removes the object that has the kind, namespace and name of obj.
func (a *API) Delete(obj client.Object) {
	a.mu.Lock()
	defer a.mu.Unlock()
	k := keyOf(obj)
	a.publishLocked("DELETED", a.objects[k])
	delete(a.objects, k)
}

// Trigger returns a copy of an HTTPTrigger that exists.
func (a *API) Trigger(namespace, name string) *fissionv1.HTTPTrigger {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.objects[key{"httptriggers", namespace, name}].(*fissionv1.HTTPTrigger).DeepCopy()
}

// StatusWrites counts the writes to the status of triggers.
func (a *API) StatusWrites() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.statusWrites
}

func (a *API) publishLocked(change string, obj client.Object) {
	k := keyOf(obj)
	obj.GetObjectKind().SetGroupVersionKind(kindOf(k.resource))
	obj.SetResourceVersion(strconv.Itoa(len(a.events) + 1))
	if a.objects == nil {
		a.objects = map[key]client.Object{}
	}
	a.objects[k] = obj
	data, _ := json.Marshal(map[string]any{"type": change, "object": obj})
	a.events = append(a.events, event{k.resource, data})
	if a.changed != nil {
		close(a.changed)
		a.changed = nil
	}
}

// RoundTrip implements [http.RoundTripper].
func (a *API) RoundTrip(r *http.Request) (*http.Response, error) {
	response := &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}}
	resource := path.Base(r.URL.Path)
	query := r.URL.Query()
	var value any
	switch {
	case query.Has("sendInitialEvents"):
		response.StatusCode = http.StatusBadRequest // so that the client lists instead
	case query.Has("watch"):
		next, _ := strconv.Atoi(query.Get("resourceVersion"))
		ctx, cancel := context.WithCancel(r.Context())
		response.Body = &watch{api: a, ctx: ctx, cancel: cancel, resource: resource, next: next}
		return response, nil
	case resource == "status":
		value = a.patchStatus(r)
	case r.Method == http.MethodGet:
		value = a.list(resource)
	default: // an Event
		value = map[string]string{"apiVersion": "v1", "kind": "Event"}
	}
	data, err := json.Marshal(value)
	response.Body = io.NopCloser(bytes.NewReader(data))
	return response, err
}

func (a *API) list(resource string) any {
	a.mu.Lock()
	defer a.mu.Unlock()
	items := slices.DeleteFunc(slices.Collect(maps.Values(a.objects)), func(obj client.Object) bool {
		return keyOf(obj).resource != resource
	})
	version, kind := kindOf(resource).ToAPIVersionAndKind()
	metadata := metav1.ListMeta{ResourceVersion: strconv.Itoa(len(a.events))}
	return map[string]any{"apiVersion": version, "kind": kind + "List", "metadata": metadata, "items": items}
}

func (a *API) patchStatus(r *http.Request) any {
	segments := strings.Split(r.URL.Path, "/") // …/<namespace>/httptriggers/<name>/status
	segments = segments[len(segments)-4:]
	var patch struct{ Status fissionv1.HTTPTriggerStatus }
	_ = json.NewDecoder(r.Body).Decode(&patch)

	a.mu.Lock()
	defer a.mu.Unlock()
	a.statusWrites++
	trigger, ok := a.objects[key{segments[1], segments[0], segments[2]}].(*fissionv1.HTTPTrigger)
	if !ok {
		return nil
	}
	trigger = trigger.DeepCopy()
	trigger.Status = patch.Status
	a.publishLocked("MODIFIED", trigger)
	return trigger
}

// watch is the body of a watch's response.
type watch struct {
	api      *API
	ctx      context.Context
	cancel   context.CancelFunc
	resource string
	// next is the index of the first event that has not been looked at.
	next   int
	unread bytes.Buffer
}

func (w *watch) Read(p []byte) (int, error) {
	for w.unread.Len() == 0 {
		changed := w.fill()
		if w.unread.Len() > 0 {
			break
		}
		select {
		case <-changed:
		case <-w.ctx.Done():
			return 0, io.EOF
		}
	}
	return w.unread.Read(p)
}

// fill buffers the new events of the watched resource, and returns a channel that is closed at the next change.
func (w *watch) fill() <-chan struct{} {
	a := w.api
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, e := range a.events[w.next:] {
		if e.resource == w.resource {
			w.unread.Write(e.json)
		}
	}
	w.next = len(a.events)
	if a.changed == nil {
		a.changed = make(chan struct{})
	}
	return a.changed
}

func (w *watch) Close() error {
	w.cancel()
	return nil
}

// Function returns a Function with an empty spec.
func Function(namespace, name string) *fissionv1.Function {
	return &fissionv1.Function{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
}

// Trigger returns an HTTPTrigger. Unless spec says otherwise, it takes GET and POST to the given function.
func Trigger(namespace, name, function string, spec fissionv1.HTTPTriggerSpec) *fissionv1.HTTPTrigger {
	if spec.Method == "" && spec.Methods == nil {
		spec.Methods = []string{http.MethodGet, http.MethodPost}
	}
	if spec.FunctionReference.Type == "" {
		spec.FunctionReference = fissionv1.FunctionReference{Type: fissionv1.ReferenceByName, Name: function}
	}
	return &fissionv1.HTTPTrigger{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Spec: spec}
}
