package worker

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/base/pki"
	"github.com/tenon-faas/tenon/internal/base/podnames"
	"github.com/tenon-faas/tenon/internal/executor"
	"github.com/tenon-faas/tenon/internal/executor/worker/wire"
	"github.com/tenon-faas/tenon/internal/instance/runtimes"
	"github.com/tenon-faas/tenon/internal/store/codecache"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/test/testenv"
)

const installationKey = "the installation's key"

// world is a leader's fleet, and the workers of Python that it finds.
type world struct {
	t       *testing.T
	ca      *testenv.CA
	codeDir string
	pods    podCache
	rules   fixedRules
	// workers maps an address to its *fakeWorker.
	workers sync.Map

	*Fleet
	metrics *prometheus.Registry
	stop    func()
}

// inWorld runs a test in a bubble, which also fails it if a goroutine is left. The fleet may have up to most workers.
func inWorld(t *testing.T, most int, test func(w *world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, ca: testenv.NewCA(t), codeDir: t.TempDir()}
		w.writeCode("small", []byte("def main(): pass"))
		w.lead(most)
		w.RetireOrphans()
		defer func() {
			w.stop()
			for _, worker := range w.workers.Range {
				worker.(*fakeWorker).kill()
			}
			time.Sleep(time.Minute) // for the timers of HTTP/2
		}()
		test(w)
	})
}

// lead starts a fleet, after it has stopped the last one, and returns when that has surveyed the workers.
func (w *world) lead(most int) {
	if w.stop != nil {
		w.stop()
	}
	w.metrics = prometheus.NewPedanticRegistry()
	w.Fleet = New(Options{
		Pods: &w.pods, Languages: []runtimes.Language{runtimes.Python}, Min: 1, Max: most,
		Identity: w.ca.Identity(w.t, pki.Controller), Key: []byte(installationKey), CodeDir: w.codeDir,
		Tenants: &w.rules, Metrics: w.metrics, Log: slog.New(slog.DiscardHandler),
	})
	w.transport.DialContext = func(ctx context.Context, _, address string) (net.Conn, error) {
		worker, _ := w.workers.Load(address)
		return worker.(*fakeWorker).dial(ctx)
	}
	w.stop = lifecycle.Start(w.t.Context(), w.Run)
	w.Survey(w.t.Context())
}

// pass lets time pass, and waits until all that is due has happened.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// addPending adds the pod of a worker that has room for so many instances, and does not run yet.
func (w *world) addPending(room int) *fakeWorker {
	n := len(w.pods.All()) + 1
	name := fmt.Sprint("worker-", n)
	worker := &fakeWorker{
		world: w, wake: make(chan struct{}, 1), asked: map[string]int{},
		status: wire.Status{MaxInstances: room, MaxMemory: 1 << 40},
		pod:    newPod(name, fmt.Sprint("192.0.2.", n)),
	}
	worker.refuseAll("", nil)
	w.workers.Store(w.addressOf(worker.pod), worker)
	w.pods.put(worker.pod)
	return worker
}

func newPod(name, ip string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: name, UID: types.UID("uid-" + name), CreationTimestamp: metav1.Now(),
			Labels: map[string]string{podnames.WorkerLabel: "python"},
		},
		Status: corev1.PodStatus{PodIP: ip},
	}
}

func (w *world) add(room int) *fakeWorker {
	worker := w.addPending(room)
	worker.run()
	pass(time.Second)
	return worker
}

// run starts the worker's container.
func (w *fakeWorker) run() {
	w.boot(SharedSeed([]byte(installationKey)))
	w.setContainer(corev1.ContainerStatus{State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}})
}

func (w *fakeWorker) setContainer(status corev1.ContainerStatus) {
	status.Name = containerName
	w.editPod(func(pod *corev1.Pod) { pod.Status.ContainerStatuses = []corev1.ContainerStatus{status} })
}

func (w *fakeWorker) editPod(edit func(*corev1.Pod)) {
	pod := w.world.pods.get(w.pod.Name).DeepCopy()
	edit(pod)
	w.world.pods.put(pod)
}

func (w *world) writeCode(dir string, content []byte) {
	testenv.Must(w.t, os.Mkdir(filepath.Join(w.codeDir, dir), 0o755))
	testenv.Must(w.t, os.WriteFile(filepath.Join(w.codeDir, dir, codecache.PackedName), content, 0o644))
}

func tenantNamed(name string) tenant.Tenant {
	return tenant.Tenant{Name: name, UID: types.UID("uid-" + name)}
}

func functionOf(tenant string) *fissionv1.Function {
	return &fissionv1.Function{
		ObjectMeta: metav1.ObjectMeta{Namespace: tenant, Name: "hello", UID: types.UID("hello-of-" + tenant)},
	}
}

func pythonTemplate() executor.Template {
	sandbox := executor.Sandbox{Language: runtimes.Python, Image: runtimes.Python.Image(), Name: "py", Memory: 128 << 20}
	return executor.Template{Image: "python", Sandbox: sandbox}
}

func payloadOf(tenant, codeDir string) executor.Payload {
	return executor.Payload{Function: functionOf(tenant), Revision: "r1", Code: &codecache.Entry{Dir: codeDir}}
}

// start returns a generic instance, or nil for one that needs a pod.
func (w *world) start(tenant string) executor.Sandboxed {
	i, err := w.Start(w.t.Context(), tenantNamed(tenant), pythonTemplate())
	if err != nil {
		w.t.Errorf("start an instance of %s: %v", tenant, err)
	}
	return i
}

// serve returns a loaded instance.
func (w *world) serve(tenant string) executor.Sandboxed {
	w.t.Helper()
	i := w.start(tenant)
	if i == nil {
		w.t.Fatalf("no worker has taken an instance of %s", tenant)
	}
	testenv.Must(w.t, i.Load(w.t.Context(), payloadOf(tenant, "small")))
	return i
}

// burst starts one instance each for so many tenants. wait returns how many of them need a pod.
func (w *world) burst(tenants int) (wait func() int) {
	var wg sync.WaitGroup
	var pods atomic.Int64
	for n := range tenants {
		wg.Go(func() {
			if w.start(fmt.Sprint("burst-", n)) == nil {
				pods.Add(1)
			}
		})
	}
	return func() int {
		wg.Wait()
		return int(pods.Load())
	}
}

func (w *world) info(n int) Info { return w.Snapshot()[0].Workers[n] }

func fired(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// inBackground returns a channel that is closed when do has returned.
func inBackground(do func()) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		defer close(done)
		do()
	}()
	return done
}

// podCache implements Pods.
type podCache struct {
	mu      sync.Mutex
	byName  map[string]*corev1.Pod
	changed func(namespace, name string)
}

func (c *podCache) All() []*corev1.Pod {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.byName))
}

func (c *podCache) OnChange(changed func(namespace, name string)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.changed = changed
}

func (c *podCache) get(name string) *corev1.Pod {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.byName[name]
}

func (c *podCache) put(pod *corev1.Pod) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byName == nil {
		c.byName = map[string]*corev1.Pod{}
	}
	c.byName[pod.Name] = pod
	if c.changed != nil {
		c.changed("", pod.Name)
	}
}

func (c *podCache) remove(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.byName, name)
	c.changed("", name)
}

// fixedRules is a TenantSource that gives all tenants the same version.
type fixedRules struct {
	version   atomic.Int64
	needsPods atomic.Bool
}

func (r *fixedRules) NeedsPods(tenant.Tenant) bool { return r.needsPods.Load() }

func (r *fixedRules) Describe(t tenant.Tenant, _ types.UID) (wire.Tenant, error) {
	return wire.Tenant{Name: t.Name, UID: t.UID, Version: r.version.Load()}, nil
}

func (*fixedRules) Vouches(types.UID, wire.Owner) bool { return false }

func (*fixedRules) Sync(context.Context, types.UID, Do) {}
