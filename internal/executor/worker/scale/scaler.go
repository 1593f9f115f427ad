// Package scale keeps what the workers need of Kubernetes: their Secret, and the replicas of their Deployments.
//
// The chart makes those objects. The controller may not make or change a pod in their namespace, since pods there may
// be privileged.
package scale

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/base/podnames"
	"github.com/tenon-faas/tenon/internal/executor/worker"
	"github.com/tenon-faas/tenon/internal/instance/runtimes"
)

// DefaultIdle is the usual [Options.Idle].
const DefaultIdle = 10 * time.Minute

const (
	// period is how often the workers' load is read, and how soon a write that has failed is tried again.
	period = time.Second
	// passTimeout bounds the requests of one pass.
	passTimeout = 10 * time.Second
	// drainTimeout is short, so that a worker that does not answer holds up no other language for long.
	drainTimeout = 2 * time.Second
)

// Fleet is the workers, and the demand for them.
type Fleet interface {
	Snapshot() worker.Snapshot
	// Changed signals a change that should not wait for the next period.
	Changed() <-chan struct{}
	// Drain makes a worker hand over its instances and turn unready, for good.
	Drain(ctx context.Context, pod types.UID) error
}

// Options configure a [Scaler].
type Options struct {
	Config *rest.Config
	// Namespace is that of the workers.
	Namespace string
	Fleet     Fleet
	// CA is the installation's CA in PEM, and Seed that of the key that all workers share.
	CA, Seed []byte
	Bounds   Bounds
	// Idle is how long a worker must have been spare before it is removed. A new leader removes none for that long,
	// and learns the demand meanwhile.
	Idle    time.Duration
	Metrics prometheus.Registerer
	Log     *slog.Logger
}

// Scaler makes the number of workers follow demand.
//
// It has a connection of its own, so that the controller starts and serves even if it may not watch the workers'
// namespace, as happens while workers are being turned off.
type Scaler struct {
	opts        Options
	conn        *kube.Conn
	deployments *kube.Store[*appsv1.Deployment]
	secrets     *kube.Store[*corev1.Secret]
	changed     chan struct{}
	planners    map[runtimes.Language]*planner
	demand      *prometheus.GaugeVec
}

// New returns a Scaler, which sends no request until it runs.
func New(opts Options) (*Scaler, error) {
	conn, err := kube.Connect(opts.Config)
	if err != nil {
		return nil, err
	}
	labeled := metav1.ListOptions{LabelSelector: podnames.WorkerLabel}
	named := metav1.ListOptions{FieldSelector: "metadata.name=" + podnames.WorkerSecret}
	s := &Scaler{
		opts:        opts,
		conn:        conn,
		deployments: kube.Watch(conn, &appsv1.Deployment{}, opts.Namespace, labeled),
		secrets:     kube.Watch(conn, &corev1.Secret{}, opts.Namespace, named),
		changed:     make(chan struct{}, 1),
		planners:    map[runtimes.Language]*planner{},
		demand: promauto.With(opts.Metrics).NewGaugeVec(prometheus.GaugeOpts{
			Name: "tenon_workers_demand_ratio",
			Help: "Workers that the load calls for, over the most that a language may have.",
		}, []string{"language"}),
	}
	for _, language := range runtimes.Languages() {
		s.planners[language] = &planner{bounds: opts.Bounds, idle: opts.Idle}
	}
	notify := func(_, _ string) { lifecycle.Notify(s.changed) }
	s.deployments.OnChange(notify)
	s.secrets.OnChange(notify)
	return s, nil
}

// Run keeps the Secret and the replicas right until ctx ends. Only the leader calls it, and only once.
func (s *Scaler) Run(ctx context.Context) {
	defer lifecycle.Start(ctx, s.conn.Run)()
	if s.conn.WaitForSync(ctx) != nil {
		return
	}
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	logged := ""
	for ctx.Err() == nil {
		err := s.pass(ctx)
		if err != nil && ctx.Err() == nil {
			if err.Error() != logged {
				s.opts.Log.Error("cannot keep the workers; run tenon doctor", "error", err)
			}
			logged = err.Error()
			lifecycle.Sleep(ctx, period)
			continue
		}
		logged = ""
		select {
		case <-ctx.Done():
		case <-ticker.C:
		case <-s.changed:
		case <-s.opts.Fleet.Changed():
		}
	}
}

// pass takes one step for the Secret, and one for each Deployment.
func (s *Scaler) pass(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	errs := []error{s.fillSecret(ctx)}
	snapshot := s.opts.Fleet.Snapshot()
	for _, language := range runtimes.Languages() {
		deployment := s.deployments.Get(s.opts.Namespace, podnames.WorkerPrefix+string(language))
		if deployment == nil {
			s.demand.DeleteLabelValues(string(language))
			continue
		}
		group := groupOf(snapshot, language)
		s.demand.WithLabelValues(string(language)).Set(share(int64(demand(group)), int64(s.opts.Bounds.Max)))
		errs = append(errs, s.take(ctx, deployment, s.planners[language].next(time.Now(), deployment, group)))
	}
	return errors.Join(errs...)
}

func groupOf(snapshot worker.Snapshot, language runtimes.Language) worker.Group {
	i := slices.IndexFunc(snapshot, func(group worker.Group) bool { return group.Language == language })
	if i < 0 {
		return worker.Group{Language: language}
	}
	return snapshot[i]
}

func (s *Scaler) take(ctx context.Context, deployment *appsv1.Deployment, next step) error {
	if next.drain != nil {
		return s.drain(ctx, next.drain)
	}
	if next.replicas != replicasOf(deployment) {
		return s.setReplicas(ctx, deployment, next.replicas)
	}
	return nil
}

func (s *Scaler) drain(ctx context.Context, spare *worker.Info) error {
	ctx, cancel := context.WithTimeout(ctx, drainTimeout)
	defer cancel()
	if err := s.opts.Fleet.Drain(ctx, spare.UID); err != nil {
		return fmt.Errorf("draining the spare worker %s: %w", spare.Name, err)
	}
	s.opts.Log.Info("draining a spare worker", "worker", spare.Name, "instances", instances(*spare))
	return nil
}

// setReplicas writes only if the Deployment is still the one that the decision was made on. If it is not, the watch
// brings the newer one, and with it another pass.
func (s *Scaler) setReplicas(ctx context.Context, deployment *appsv1.Deployment, replicas int) error {
	version := metav1.ObjectMeta{
		Namespace: deployment.Namespace, Name: deployment.Name, ResourceVersion: deployment.ResourceVersion,
	}
	scale := &autoscalingv1.Scale{ObjectMeta: version, Spec: autoscalingv1.ScaleSpec{Replicas: int32(replicas)}}
	target := &appsv1.Deployment{ObjectMeta: version}
	err := s.conn.Client.SubResource("scale").Update(ctx, target, client.WithSubResourceBody(scale))
	if apierrors.IsConflict(err) {
		return nil
	} else if err != nil {
		return fmt.Errorf("scaling %s to %d: %w", deployment.Name, replicas, err)
	}
	s.opts.Log.Info("scaled the workers", "deployment", deployment.Name, "from", replicasOf(deployment), "to", replicas)
	return nil
}
