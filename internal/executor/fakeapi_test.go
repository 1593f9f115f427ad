package executor

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	clienttesting "k8s.io/client-go/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/test/testenv"
)

// fakeAPI is a Kubernetes API in memory. It opens no socket, so it works inside a synctest bubble. Writes go to a
// fake client, and RoundTrip serves that client's changes to the caches' watches.
type fakeAPI struct {
	client.WithWatch
	cluster *kube.Cluster
	tracker clienttesting.ObjectTracker
	// requests counts the reads, the writes of status, the watches and the Events.
	requests atomic.Int64

	mu sync.Mutex
	// events holds the reason and message of each Event.
	events []string
}

func newFakeAPI(t *testing.T) *fakeAPI {
	api := &fakeAPI{}
	cluster, err := kube.New(&rest.Config{Host: "http://api.invalid", Transport: api, QPS: -1})
	testenv.Must(t, err)
	scheme := cluster.Client.Scheme()
	api.tracker = clienttesting.NewObjectTracker(scheme, serializer.NewCodecFactory(scheme).UniversalDecoder())
	api.WithWatch = fake.NewClientBuilder().WithScheme(scheme).WithObjectTracker(api.tracker).
		WithStatusSubresource(&fissionv1.Function{}).
		WithIndex(&corev1.Secret{}, "metadata.name", func(o client.Object) []string { return []string{o.GetName()} }).
		WithInterceptorFuncs(api.interceptors()).Build()
	cluster.Client = api.WithWatch
	api.cluster = cluster
	return api
}

func (api *fakeAPI) interceptors() interceptor.Funcs {
	return interceptor.Funcs{
		Watch: watchUntilDone,
		Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, o client.Object, opts ...client.GetOption) error {
			api.requests.Add(1)
			return c.Get(ctx, key, o, opts...)
		},
		List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, opts ...client.ListOption) error {
			api.requests.Add(1)
			return c.List(ctx, list, opts...)
		},
		SubResourcePatch: func(
			ctx context.Context, c client.Client, name string, o client.Object, patch client.Patch, opts ...client.SubResourcePatchOption,
		) error {
			api.requests.Add(1)
			return c.SubResource(name).Patch(ctx, o, patch, opts...)
		},
	}
}

// watchUntilDone ends a watch with its context, as a real client does.
func watchUntilDone(ctx context.Context, c client.WithWatch, list client.ObjectList, opts ...client.ListOption) (watch.Interface, error) {
	changes, err := c.Watch(ctx, list, opts...)
	if err == nil {
		context.AfterFunc(ctx, changes.Stop)
	}
	return changes, err
}

// RoundTrip takes Events and watches. Every watch begins empty, so objects must be created after the caches have synced.
func (api *fakeAPI) RoundTrip(r *http.Request) (*http.Response, error) {
	api.requests.Add(1)
	response := &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {runtime.ContentTypeJSON}}}
	if r.Method != http.MethodGet {
		body, err := io.ReadAll(r.Body)
		api.recordEvent(body)
		response.Body = io.NopCloser(strings.NewReader(`{"apiVersion":"v1","kind":"Event"}`))
		return response, err
	}
	resource, kind := api.kindOf(r.URL.Path)
	changes, err := api.tracker.Watch(resource, "")
	if err != nil {
		return nil, err
	}
	context.AfterFunc(r.Context(), changes.Stop)
	body, out := io.Pipe()
	response.Body = body
	go func() {
		defer out.Close()
		const synced = `{"type":"BOOKMARK","object":{"apiVersion":%q,"kind":%q,` +
			`"metadata":{"resourceVersion":"1","annotations":{"k8s.io/initial-events-end":"true"}}}}`
		fmt.Fprintf(out, synced, kind.GroupVersion(), kind.Kind)
		for change := range changes.ResultChan() {
			object := change.Object.DeepCopyObject()
			object.GetObjectKind().SetGroupVersionKind(kind)
			_ = json.NewEncoder(out).Encode(map[string]any{"type": change.Type, "object": object})
		}
	}()
	return response, nil
}

func (api *fakeAPI) kindOf(urlPath string) (schema.GroupVersionResource, schema.GroupVersionKind) {
	name := path.Base(urlPath)
	for kind := range api.Scheme().AllKnownTypes() {
		lower := strings.ToLower(kind.Kind)
		named := name == lower+"s" || name == lower+"es" || name == lower
		if named && strings.HasSuffix(path.Dir(urlPath), kind.GroupVersion().String()) {
			tracked, _ := meta.UnsafeGuessKindToResource(kind) // as the fake client names it
			return tracked, kind
		}
	}
	panic("no kind is served at " + urlPath)
}

func (api *fakeAPI) recordEvent(body []byte) {
	var event corev1.Event
	if bytes.HasPrefix(body, []byte("{")) {
		_ = json.Unmarshal(body, &event)
	} else {
		_, _, _ = serializer.NewCodecFactory(api.Scheme()).UniversalDeserializer().Decode(body, nil, &event)
	}
	api.mu.Lock()
	defer api.mu.Unlock()
	api.events = append(api.events, event.Reason+": "+event.Message)
}
