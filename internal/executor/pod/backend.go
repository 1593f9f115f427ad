// Package pod runs each instance as a pod in its tenant's namespace, or in that of the standby pods.
//
// It makes bare pods, one by one, for all three executor types: which of them is
// idle is known only to its agent, and no Deployment could be told.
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
	// labelDelay keeps that write from competing with the first call.
	labelDelay = 100 * time.Millisecond
)

// Options configure a Backend.
type Options struct {
	Config
	Client client.Client
	// LogTail returns the last that a container has printed, or "".
	LogTail func(ctx context.Context, pod types.NamespacedName, container string) string
	Logs    Logs
	// Pods holds those with kube.InstanceLabel.
	Pods     *kube.Store[*corev1.Pod]
	Identity *pki.Identity
	Key      []byte
	// CodeDir is the directory of a packed code cache.
	CodeDir string
	// RouterIP returns the address that pods find at router.fission, or "" for none. It may be nil.
	RouterIP func() string
	Standbys Standbys
	Log      *slog.Logger
}

// Backend implements [executor.Backend] and [executor.Finder].
type Backend struct {
	Options
	keys keys
	// life ends with Run. From then on the pods are left to the next controller.
	life             context.Context
	end              context.CancelFunc
	deletes, patches *work.Queue[*instance]
	logWarnings      rate.Sometimes

	mu sync.Mutex
	// instances holds every pod of Tenon's that is not known to be gone, by namespace and name.
	instances map[string]map[string]*instance
	// surveyedAt is set once the pods that were there at the start are in instances.
	surveyedAt time.Time
	// found holds those of them that nobody has adopted.
	found   map[*instance]bool
	adopted int
	// orphans holds those that may take calls though nobody has adopted them, by their tenant's name.
	orphans map[string]map[*instance]orphan
	// followed counts the logs that are being followed, by node.
	followed map[string]int
}

var _ executor.Finder = (*Backend)(nil) // the executor only asks whether it is one

// New returns a backend that does nothing until Survey.
func New(opts Options) *Backend {
	b := &Backend{Options: opts, keys: opts.Key, instances: map[string]map[string]*instance{}, found: map[*instance]bool{}}
	b.followed, b.logWarnings.Interval = map[string]int{}, time.Minute
	b.orphans = map[string]map[*instance]orphan{}
	b.life, b.end = context.WithCancel(context.Background())
	b.deletes = work.NewQueue(work.Options{Workers: 16, MaxBackoff: 5 * time.Second, Log: opts.Log}, b.delete)
	b.patches = work.NewQueue(work.Options{Workers: 4, Log: opts.Log}, b.label)
	opts.Pods.OnChange(b.podChanged)
	return b
}

// Run writes to pods until ctx ends. Then it lets go of them, and they go on serving.
func (b *Backend) Run(ctx context.Context) {
	defer context.AfterFunc(ctx, b.end)()
	var wg sync.WaitGroup
	wg.Go(func() { b.deletes.Run(ctx) })
	wg.Go(func() { b.patches.Run(ctx) })
	wg.Wait()
	b.end()
}

// Start implements [executor.Backend].
func (b *Backend) Start(ctx context.Context, t tenant.Tenant, template executor.Template, delayed func(*lease.Error)) (executor.Instance, error) {
	i, err := b.start(ctx, t, template, delayed)
	if err != nil {
		return nil, err
	}
	go i.follow()
	return i, nil
}

func (b *Backend) start(ctx context.Context, t tenant.Tenant, template executor.Template, delayed func(*lease.Error)) (*instance, error) {
	var s shape
	if err := errors.Join(json.Unmarshal([]byte(template.More), &s), b.life.Err()); err != nil {
		return nil, err
	}
	runtime := s.Spec.Containers[0]
	key := types.NamespacedName{Namespace: t.Name, Name: podmeta.NewName(runtime.Name)}
	pod := b.manifest(key, &s)
	b.mu.Lock()
	i := b.track(key, t.UID)
	b.mu.Unlock()
	i.record = record{traits: s.traits, Template: template.Digest()}

	// Not ctx: a pod whose creation was cut short would be there unknown to anyone.
	creating, cancel := context.WithTimeout(b.life, writeTimeout)
	defer cancel()
	err := b.Client.Create(creating, pod)
	if apierrors.IsForbidden(err) && strings.Contains(err.Error(), "must specify limits.cpu") {
		limitEveryCPU(pod)
		err = b.Client.Create(creating, pod)
	}
	if err != nil {
		b.forget(i)
		return nil, refusal(err)
	}
	i.created(pod.UID)
	if function := s.Labels["functionUid"]; function != "" { // a container function runs, and can fail, before any load
		i.keepLog(types.UID(function), s.traits, false)
	}
	if err := i.enrol(ctx, runtime.ReadinessProbe != nil || runtime.StartupProbe != nil, delayed); err != nil {
		i.log.Load().failed(err)
		go i.Stop()
		return nil, err
	}
	return i, nil
}

// quotaRefusal finds what a ResourceQuota has to say, when it is full, has not been counted yet, or is being written by others.
var quotaRefusal = regexp.MustCompile(`(exceeded quota|status unknown for quota|Operation cannot be fulfilled on resourcequotas).*`)

func refusal(err error) error {
	if said := quotaRefusal.FindString(err.Error()); said != "" && (apierrors.IsForbidden(err) || apierrors.IsConflict(err)) {
		return fmt.Errorf("%w: %s", lease.ErrQuota, said)
	}
	if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) {
		return &lease.Error{Reason: executor.ReasonPodRefused, Public: "the cluster refused the function's pod", Detail: err.Error()}
	}
	return &lease.Error{Reason: "NotStarted", Public: "the function's pod could not be made", Detail: err.Error()}
}

// track is called with the lock.
func (b *Backend) track(key types.NamespacedName, tenant types.UID) *instance {
	i := newInstance(b, key)
	i.tenant = tenant
	if b.instances[key.Namespace] == nil {
		b.instances[key.Namespace] = map[string]*instance{}
	}
	b.instances[key.Namespace][key.Name] = i
	return i
}

func (b *Backend) forget(i *instance) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if in := b.instances[i.key.Namespace]; in[i.key.Name] == i {
		if delete(in, i.key.Name); len(in) == 0 {
			delete(b.instances, i.key.Namespace)
		}
		if i.claimant != "" {
			b.Standbys.Claims.Release(i.client.Endpoint.ID)
		}
		b.dropOrphanLocked(i)
		i.finish(nil)
		i.setOver()
		close(i.gone)
	}
}

// podChanged also cleans up a pod of Tenon's that nobody is waiting for, such as
// the last that an earlier leader asked for.
func (b *Backend) podChanged(namespace, name string) {
	pod := b.Pods.Get(namespace, name)
	b.mu.Lock()
	i := b.instances[namespace][name]
	if i == nil && !b.surveyedAt.IsZero() && b.keys.sealed(pod) {
		i = b.trackExisting(pod)
		go i.retireOrphan()
	}
	b.mu.Unlock()
	if i != nil {
		i.observe(pod)
	}
}

// delete names the UID, so it never hits another's pod of the same name.
func (b *Backend) delete(ctx context.Context, i *instance) error {
	uid, grace, vanished := i.deletion()
	err := b.Client.Delete(ctx, i.object(), client.Preconditions{UID: &uid}, client.GracePeriodSeconds(grace))
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) || (vanished && (err == nil || apierrors.IsForbidden(err))) {
		b.forget(i)
		return nil
	}
	return err
}

func (b *Backend) label(ctx context.Context, i *instance) error {
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"uid": i.client.Endpoint.ID, "labels": i.record.Labels}})
	if err != nil || i.life.Err() != nil {
		return err
	}
	return client.IgnoreNotFound(b.Client.Patch(ctx, i.object(), client.RawPatch(types.MergePatchType, patch)))
}
