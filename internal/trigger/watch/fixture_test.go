package watch

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/goleak"
	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/call/async"
	"github.com/tenon-faas/tenon/internal/call/invoke"
	"github.com/tenon-faas/tenon/internal/store/stream"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestMain(m *testing.M) {
	testenv.SeedProperties()
	goleak.VerifyTestMain(m)
}

// history is a fake API server whose history the test can compact. Each watch is dropped once it
// has sent the pending events. The resource version of log[i] is i+1.
type history struct {
	mu        sync.Mutex
	log       []watch.Event
	compacted int
	// broken, unless nil, is the answer to everything.
	broken error
	lists  int
}

func (h *history) locked(do func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	do()
}

func (h *history) at(version int) map[string]*unstructured.Unstructured {
	all := map[string]*unstructured.Unstructured{}
	for _, event := range h.log[:version] {
		obj := event.Object.(*unstructured.Unstructured)
		all[obj.GetName()] = obj
		if event.Type == watch.Deleted {
			delete(all, obj.GetName())
		}
	}
	return all
}

func (h *history) write(event watch.EventType, name, uid, spec string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	obj := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "Service", "spec": spec}}
	obj.SetName(name)
	obj.SetUID(types.UID(uid))
	obj.SetResourceVersion(strconv.Itoa(len(h.log) + 1))
	h.log = append(h.log, watch.Event{Type: event, Object: obj})
}

func (h *history) compact() { h.locked(func() { h.compacted = len(h.log) }) }

func (h *history) List(_ context.Context, options metav1.ListOptions) (*unstructured.UnstructuredList, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	version, from := len(h.log), 0
	if _, err := fmt.Sscan(options.Continue, &version, &from); err != nil {
		h.lists++
	}
	if version < h.compacted {
		return nil, apierrors.NewResourceExpired("the continue token is too old")
	}
	all, page := h.at(version), &unstructured.UnstructuredList{}
	names := slices.Sorted(maps.Keys(all))[from:]
	if limit := int(options.Limit); len(names) > limit {
		names = names[:limit]
		page.SetContinue(fmt.Sprint(version, from+limit))
	}
	for _, name := range names {
		page.Items = append(page.Items, *all[name].DeepCopy())
	}
	page.SetResourceVersion(strconv.Itoa(version))
	return page, h.broken
}

func (h *history) Watch(_ context.Context, options metav1.ListOptions) (watch.Interface, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	from, _ := strconv.Atoi(options.ResourceVersion)
	pending := h.log[from:]
	if from < h.compacted {
		pending = []watch.Event{{Type: watch.Error, Object: &apierrors.NewResourceExpired("too old").ErrStatus}}
	}
	events := make(chan watch.Event, len(pending))
	for _, event := range pending {
		events <- *event.DeepCopy()
	}
	close(events)
	return watch.NewProxyWatcher(events), h.broken
}

type sent struct {
	Metadata metav1.ObjectMeta
	Spec     string
}

// fixture is a runner, with the test as its router.
type fixture struct {
	*history
	store  *memoryStore
	runner *runner
	// answer is given the body's object, and writes the response.
	answer func(http.ResponseWriter, sent)

	mu      sync.Mutex
	calls   []string
	dead    []string
	noSpace error
	request *http.Request
	body    string
	target  invoke.Target
}

func newFixture() *fixture {
	w := &fixture{history: &history{}, store: &memoryStore{}, answer: func(http.ResponseWriter, sent) {}}
	w.changeLeader()
	return w
}

// changeLeader replaces the runner, which must be stopped, with a runner that knows only what is in the store.
func (w *fixture) changeLeader() {
	trigger := &fissionv1.KubernetesWatchTrigger{ObjectMeta: metav1.ObjectMeta{Namespace: "acme", Name: "services"}}
	trigger.Spec.Type, trigger.Spec.FunctionReference.Name = "service", "listener"
	w.runner = &runner{
		trigger: trigger, router: w, limiter: rate.NewLimiter(callRate, callBurst), changed: func() {},
		events: prometheus.NewCounterVec(prometheus.CounterOpts{Name: "events"}, []string{"result"}),
		warn:   func(string, string) {}, keep: w.keep, feed: *newFeed(w.history, w.store),
	}
}

func newFeed(h *history, store checkpointStore) *feed {
	return &feed{
		objects: h, known: map[string]sentObject{}, saved: newCheckpoint(store, "key", func() {}),
		hidden: func(*unstructured.Unstructured) bool { return false }, connected: func(bool) {},
	}
}

func (w *fixture) keep(_ context.Context, letter async.DeadLetter) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.noSpace == nil {
		w.dead = append(w.dead, letter.Key)
	}
	return w.noSpace
}

// memoryStore stands in for JetStream, which cannot run on the synctest clock.
type memoryStore struct {
	mu       sync.Mutex
	messages []stream.Message
	// down, unless nil, is the error of every write. others is the bytes that other triggers have stored.
	down   error
	others int64
}

func matches(filter, subject string) bool {
	found, _ := path.Match(strings.Replace(filter, ">", "*", 1), subject)
	return found
}

func (s *memoryStore) Append(ctx context.Context, subject, _ string, data []byte) (uint64, error) {
	if err := s.Purge(ctx, subject, 0); err != nil {
		return 0, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.messages = append(s.messages, stream.Message{Subject: subject, Data: data})
	return 0, nil
}

func (s *memoryStore) Each(_ context.Context, filter string, visit func(stream.Message) error) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, message := range s.messages {
		if err == nil && matches(filter, message.Subject) {
			err = visit(message)
		}
	}
	return err
}

func (s *memoryStore) Index(context.Context, string) (stream.Index, error) {
	return stream.Index{Bytes: s.others}, nil
}

func (s *memoryStore) Purge(_ context.Context, subject string, _ uint64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.down == nil {
		s.messages = slices.DeleteFunc(s.messages, func(m stream.Message) bool { return m.Subject == subject })
	}
	return s.down
}

func (w *fixture) ServeCall(response http.ResponseWriter, r *http.Request, target invoke.Target) {
	body, _ := io.ReadAll(r.Body)
	var obj sent
	_ = json.Unmarshal(body, &obj)
	w.mu.Lock()
	w.calls = append(w.calls, r.Header.Get("X-Kubernetes-Event-Type")+" "+obj.Metadata.Name+"="+obj.Spec)
	w.request, w.body, w.target = r, string(body), target
	w.mu.Unlock()
	w.answer(response, obj)
}

// expect checks the calls that were made since the last check.
func (w *fixture) expect(t *testing.T, want ...string) {
	t.Helper()
	w.mu.Lock()
	defer w.mu.Unlock()
	if !slices.Equal(w.calls, want) {
		t.Errorf("the function got %q, want %q", w.calls, want)
	}
	w.calls = nil
}
