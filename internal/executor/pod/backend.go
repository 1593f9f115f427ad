// Package pod is the executor's backend on a cluster. It runs each instance as a pod in its tenant's namespace, or in
// the namespace of the standby pods. The pods outlive the controller, and the next controller adopts them.
//
// It makes bare pods, one by one, for all three executor types. Only a pod's agent knows whether the pod is idle, and a
// Deployment cannot be told which of its pods to remove.
package pod

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/base/pki"
	"github.com/tenon-faas/tenon/internal/base/work"
	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/executor"
	"github.com/tenon-faas/tenon/internal/executor/podmeta"
	"github.com/tenon-faas/tenon/internal/tenant"
)

const (
	writeTimeout = 30 * time.Second
	// labelDelay is the wait between a load and the patch of the pod's labels, which would otherwise compete with the
	// first call.
	labelDelay = 100 * time.Millisecond
)

// Options configure a Backend.
type Options struct {
	Config
	Client client.Client
	// LogTail returns the end of a container's log, or "".
	LogTail func(ctx context.Context, pod types.NamespacedName, container string) string
	Logs    Logs
	// Pods caches the pods that have kube.InstanceLabel.
	Pods *kube.Store[*corev1.Pod]
	// Identity is the controller's certificate for the agents.
	Identity *pki.Identity
	// Key is the installation's secret, from which each pod's keys are derived.
	Key []byte
	// CodeDir is the directory of a packed code cache.
	CodeDir string
	// RouterIP returns the address that pods find at router.fission, or "" for none. It may be nil.
	RouterIP func() string
	Standbys Standbys
	Log      *slog.Logger
}

// Backend implements [executor.Backend] and [executor.Finder].
//
// The lock order is Backend.mu, then instance.mu or the lock of Standbys.Owners.
type Backend struct {
	Options
	keys keys
	// life ends with Run. From then on the pods are left to the next controller.
	life             context.Context
	end              context.CancelFunc
	deletes, patches *work.Queue[*instance]
	logWarnings      rate.Sometimes

	// mu guards the fields below, and each instance's assignedTo and orphanOf.
	mu sync.Mutex
	// instances holds every pod of Tenon's that is not known to be gone, by namespace and name.
	instances map[string]map[string]*instance
	// surveyedAt is set once the pods that were there at the start are in instances.
	surveyedAt time.Time
	// unadopted holds the pods that Survey found and that no function or pool has adopted. adopted counts the others.
	unadopted map[*instance]bool
	adopted   int
	// orphans holds the unadopted pods to which routers may still send calls, by their tenant's name.
	orphans map[string]map[*instance]orphan
	// followed counts the logs that are being followed, by node.
	followed map[string]int
}

var _ executor.Finder = (*Backend)(nil) // the executor finds this out by a type assertion

// New returns a backend that does nothing until Survey.
func New(opts Options) *Backend {
	b := &Backend{
		Options:     opts,
		keys:        opts.Key,
		logWarnings: rate.Sometimes{Interval: time.Minute},
		instances:   map[string]map[string]*instance{},
		unadopted:   map[*instance]bool{},
		orphans:     map[string]map[*instance]orphan{},
		followed:    map[string]int{},
	}
	b.life, b.end = context.WithCancel(context.Background())
	b.deletes = work.NewQueue(work.Options{Workers: 16, MaxBackoff: 5 * time.Second, Log: opts.Log}, b.delete)
	b.patches = work.NewQueue(work.Options{Workers: 4, Log: opts.Log}, b.patchLabels)
	opts.Pods.OnChange(b.podChanged)
	return b
}

// Run deletes and labels pods until ctx ends. The pods that exist then go on serving.
func (b *Backend) Run(ctx context.Context) {
	defer context.AfterFunc(ctx, b.end)()
	var wg sync.WaitGroup
	wg.Go(func() { b.deletes.Run(ctx) })
	wg.Go(func() { b.patches.Run(ctx) })
	wg.Wait()
	b.end()
}

// Start implements [executor.Backend].
func (b *Backend) Start(
	ctx context.Context, t tenant.Tenant, template executor.Template, delayed func(*lease.Error),
) (executor.Instance, error) {
	i, err := b.start(ctx, t, template, delayed)
	if err != nil {
		return nil, err
	}
	go i.watchAgent()
	return i, nil
}

// start creates a pod, and returns once its runtime is up. It calls delayed with each new reason for a delay.
func (b *Backend) start(
	ctx context.Context, t tenant.Tenant, template executor.Template, delayed func(*lease.Error),
) (*instance, error) {
	var s shape
	if err := errors.Join(json.Unmarshal([]byte(template.More), &s), b.life.Err()); err != nil {
		return nil, err
	}
	runtime := s.Spec.Containers[0]
	key := types.NamespacedName{Namespace: t.Name, Name: podmeta.NewName(runtime.Name)}
	pod := b.manifest(key, &s)
	b.mu.Lock()
	i := b.trackLocked(key, t.UID)
	b.mu.Unlock()
	i.record = record{traits: s.traits, Template: template.Digest()}

	// ctx is not used, since a cancelled request could create a pod that nobody knows of.
	creating, cancel := context.WithTimeout(b.life, writeTimeout)
	defer cancel()
	err := b.Client.Create(creating, pod)
	if apierrors.IsForbidden(err) && strings.Contains(err.Error(), "must specify limits.cpu") {
		limitEveryCPU(pod)
		err = b.Client.Create(creating, pod)
	}
	if err != nil {
		b.forget(i)
		return nil, createError(err)
	}
	i.setUID(pod.UID)
	// A container function runs, and can fail, before any load.
	if function := s.Labels["functionUid"]; function != "" {
		i.startLog(types.UID(function), s.traits, false)
	}
	probed := runtime.ReadinessProbe != nil || runtime.StartupProbe != nil
	if err := i.enrol(ctx, probed, delayed); err != nil {
		i.log.Load().failed(err)
		go i.Stop()
		return nil, err
	}
	return i, nil
}

// quotaRefusal matches the API server's message about a ResourceQuota that is full, has not been counted yet, or is
// being updated by another request.
var quotaRefusal = regexp.MustCompile(
	`(exceeded quota|status unknown for quota|Operation cannot be fulfilled on resourcequotas).*`)

// createError classifies the API server's error for a new pod.
func createError(err error) error {
	message := quotaRefusal.FindString(err.Error())
	if message != "" && (apierrors.IsForbidden(err) || apierrors.IsConflict(err)) {
		return fmt.Errorf("%w: %s", lease.ErrQuota, message)
	}
	if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) {
		return &lease.Error{
			Reason: executor.ReasonPodRefused, Public: "the cluster refused the function's pod", Detail: err.Error(),
		}
	}
	return &lease.Error{
		Reason: executor.ReasonNotStarted, Public: "the function's pod could not be made", Detail: err.Error(),
	}
}

// trackLocked adds an instance for a pod to b.instances.
func (b *Backend) trackLocked(key types.NamespacedName, tenant types.UID) *instance {
	i := newInstance(b, key)
	i.tenant = tenant
	if b.instances[key.Namespace] == nil {
		b.instances[key.Namespace] = map[string]*instance{}
	}
	b.instances[key.Namespace][key.Name] = i
	return i
}

// forget removes an instance whose pod is gone or was never made, and wakes all that wait for it.
func (b *Backend) forget(i *instance) {
	b.mu.Lock()
	defer b.mu.Unlock()
	inNamespace := b.instances[i.key.Namespace]
	if inNamespace[i.key.Name] != i {
		return
	}
	delete(inNamespace, i.key.Name)
	if len(inNamespace) == 0 {
		delete(b.instances, i.key.Namespace)
	}
	if i.assignedTo != "" {
		b.Standbys.Owners.ReleasePod(i.client.Endpoint.ID)
	}
	b.dropOrphanLocked(i)
	i.finish(nil)
	i.setPodEnded()
	close(i.gone)
}

// podChanged passes an event of the watch to the pod's instance. It also retires a pod of Tenon's that has no instance,
// such as one that the previous leader created just before it stopped.
func (b *Backend) podChanged(namespace, name string) {
	pod := b.Pods.Get(namespace, name)
	b.mu.Lock()
	i := b.instances[namespace][name]
	if i == nil && !b.surveyedAt.IsZero() && b.keys.sealed(pod) {
		i = b.trackExistingLocked(pod)
		go i.retireOrphan()
	}
	b.mu.Unlock()
	if i != nil {
		i.observe(pod)
	}
}

// delete deletes an instance's pod. It names the UID, so it never deletes another pod of the same name.
func (b *Backend) delete(ctx context.Context, i *instance) error {
	uid, grace, vanished := i.deletion()
	err := b.Client.Delete(ctx, i.object(), client.Preconditions{UID: &uid}, client.GracePeriodSeconds(grace))
	gone := apierrors.IsNotFound(err) || apierrors.IsConflict(err)
	// The watch will report nothing more of a pod that has vanished from it.
	unwatched := vanished && (err == nil || apierrors.IsForbidden(err))
	if gone || unwatched {
		b.forget(i)
		return nil
	}
	return err
}

func (b *Backend) patchLabels(ctx context.Context, i *instance) error {
	metadata := map[string]any{"uid": i.client.Endpoint.ID, "labels": i.record.Labels}
	patch, err := json.Marshal(map[string]any{"metadata": metadata})
	if err != nil || i.life.Err() != nil {
		return err
	}
	return client.IgnoreNotFound(b.Client.Patch(ctx, i.object(), client.RawPatch(types.MergePatchType, patch)))
}
