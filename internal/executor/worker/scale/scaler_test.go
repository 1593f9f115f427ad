package scale

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/goleak"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/executor/worker"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// cluster is an API server with one Deployment and one Secret, and the fleet of that Deployment.
type cluster struct {
	changed                  chan struct{}
	deploymentSet, secretSet chan struct{}

	mu         sync.Mutex
	deployment appsv1.Deployment
	secret     corev1.Secret
	group      worker.Group
	// refusals is how many more writes of the replicas fail.
	refusals int
}

func (c *cluster) Snapshot() worker.Snapshot {
	c.mu.Lock()
	defer c.mu.Unlock()
	group := c.group
	group.Workers = slices.Clone(group.Workers)
	return worker.Snapshot{group}
}

func (c *cluster) Changed() <-chan struct{} { return c.changed }

func (c *cluster) Drain(_ context.Context, pod types.UID) error {
	c.change(func() {
		i := slices.IndexFunc(c.group.Workers, func(w worker.Info) bool { return w.UID == pod })
		c.group.Workers[i] = worker.Info{UID: pod, State: worker.Draining}
	})
	return nil
}

func (c *cluster) change(edit func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	edit()
	version, _ := strconv.Atoi(c.deployment.ResourceVersion)
	c.deployment.ResourceVersion = strconv.Itoa(version + 1)
	c.secret.ResourceVersion = c.deployment.ResourceVersion
	lifecycle.Notify(c.changed)
	lifecycle.Notify(c.deploymentSet)
	lifecycle.Notify(c.secretSet)
}

// watch answers a watch that asks for the initial events, and sends the object again whenever it is set.
func (c *cluster) watch(object any, kind metav1.TypeMeta, set <-chan struct{}) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		send := func(event string, object any) {
			c.mu.Lock()
			defer c.mu.Unlock()
			_ = json.NewEncoder(w).Encode(map[string]any{"type": event, "object": object})
			_ = http.NewResponseController(w).Flush()
		}
		send("ADDED", object)
		end := metav1.ObjectMeta{ResourceVersion: "1", Annotations: map[string]string{metav1.InitialEventsAnnotationKey: "true"}}
		send("BOOKMARK", metav1.PartialObjectMetadata{TypeMeta: kind, ObjectMeta: end})
		for lifecycle.Await(r.Context(), set) == nil {
			send("MODIFIED", object)
		}
	}
}

func (c *cluster) putScale(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	var scale autoscalingv1.Scale
	_, _, err := scheme.Codecs.UniversalDeserializer().Decode(body, nil, &scale)
	c.change(func() {
		switch {
		case err != nil || c.refusals > 0:
			c.refusals--
			w.WriteHeader(http.StatusForbidden)
		case scale.ResourceVersion != c.deployment.ResourceVersion:
			w.WriteHeader(http.StatusConflict)
		default:
			c.deployment.Spec.Replicas = &scale.Spec.Replicas
			w.Header().Set("Content-Type", r.Header.Get("Content-Type"))
			_, _ = w.Write(body)
		}
	})
}

func (c *cluster) patchSecret(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	c.change(func() {
		_ = json.NewDecoder(r.Body).Decode(&c.secret)
		_ = json.NewEncoder(w).Encode(&c.secret)
	})
}

// start runs a Scaler that removes spare workers at once.
func start(t *testing.T) *cluster {
	t.Helper()
	c := &cluster{changed: make(chan struct{}, 1), deploymentSet: make(chan struct{}, 1), secretSet: make(chan struct{}, 1)}
	c.group.Language = "python"
	c.deployment.TypeMeta = metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"}
	c.deployment.ObjectMeta = metav1.ObjectMeta{Namespace: "w", Name: "tenon-worker-python", ResourceVersion: "1"}
	c.secret.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}
	c.secret.ObjectMeta = metav1.ObjectMeta{Namespace: "w", Name: "tenon-worker", ResourceVersion: "1"}
	mux := http.NewServeMux()
	mux.Handle("GET /apis/apps/v1/namespaces/w/deployments", c.watch(&c.deployment, c.deployment.TypeMeta, c.deploymentSet))
	mux.Handle("GET /api/v1/namespaces/w/secrets", c.watch(&c.secret, c.secret.TypeMeta, c.secretSet))
	mux.HandleFunc("PUT /apis/apps/v1/namespaces/w/deployments/tenon-worker-python/scale", c.putScale)
	mux.HandleFunc("PATCH /api/v1/namespaces/w/secrets/tenon-worker", c.patchSecret)
	api := httptest.NewServer(mux)
	t.Cleanup(api.Close)
	scaler, err := New(Options{
		Config: &rest.Config{Host: api.URL, QPS: -1}, Namespace: "w", Fleet: c, CA: []byte("the CA"), Seed: []byte("the seed"),
		Bounds: Bounds{Min: 1, Max: 5}, Metrics: prometheus.NewRegistry(), Log: slog.New(slog.DiscardHandler),
	})
	testenv.Must(t, err)
	t.Cleanup(lifecycle.Start(t.Context(), scaler.Run))
	return c
}

func (c *cluster) await(t *testing.T, want string, read func() any) {
	t.Helper()
	testenv.Eventually(t, func() error {
		c.mu.Lock()
		defer c.mu.Unlock()
		if got := fmt.Sprint(read()); got != want {
			return fmt.Errorf("got %s, want %s", got, want)
		}
		return nil
	})
}

func TestTheSecretIsFilledAndRepaired(t *testing.T) {
	c := start(t)
	data := func() any { return fmt.Sprintf("%s", c.secret.Data) }
	c.await(t, "map[ca.crt:the CA seed:the seed]", data)
	c.change(func() { c.secret.Data["seed"] = []byte("another") })
	c.await(t, "map[ca.crt:the CA seed:the seed]", data)
}

func TestTheReplicasFollowDemand(t *testing.T) {
	c := start(t)
	replicas := func() any { return replicasOf(&c.deployment) }
	c.await(t, "0", replicas)

	c.change(func() {
		c.refusals = 1
		c.group.Functions = 1
	})
	c.await(t, "1", replicas)

	first, second := ready(90, 1), ready(0, 0)
	first.UID, second.UID = "first", "second"
	c.change(func() { c.group.Workers = []worker.Info{first, second} })
	c.await(t, "2", replicas)

	c.change(func() { c.group.Workers[0] = ready(10, 1) })
	c.await(t, "1", replicas)
	c.await(t, "ready draining", func() any { return c.group.Workers[0].State + " " + c.group.Workers[1].State })
}
