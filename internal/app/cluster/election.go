package cluster

import (
	"context"
	"os"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordination "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
)

// A leader that crashes is replaced after leaseDuration. One that cannot renew gives up after
// renewDeadline, and whatever happens does not act for longer than actingLimit after its last renewal.
const (
	leaseDuration = 15 * time.Second
	actingLimit   = 12 * time.Second
	renewDeadline = 10 * time.Second
	retryPeriod   = time.Second
)

const notRenewed = "it could not be renewed in time"

// election decides which controller leads, through a Lease.
type election struct {
	lock   resourcelock.Interface
	leader prometheus.Gauge
	// abort ends the process at once, as a crash would. With a graceful stop, deliveries, timers and writes would go
	// on beside the successor's. The successor takes up the work as it does after any crash.
	abort func(cause string)
}

func newElection(p *process, config *rest.Config) (*election, error) {
	config = rest.CopyConfig(config)
	config.Timeout = renewDeadline / 2 // so that one hung request does not lose the lead
	client, err := coordination.NewForConfig(config)
	leader := promauto.With(p.metrics).NewGauge(prometheus.GaugeOpts{
		Name: "tenon_controller_leader", Help: "1 on the controller that leads.",
	})
	return &election{
		abort: func(cause string) {
			p.Log.Warn("lost the lease; starting again, to stand by", "cause", cause)
			os.Exit(1)
		},
		leader: leader,
		lock: &resourcelock.LeaseLock{
			LeaseMeta: metav1.ObjectMeta{Namespace: p.Namespace, Name: rbac.Lease}, Client: client,
			LockConfig: resourcelock.ResourceLockConfig{Identity: p.Pod},
		},
	}, err
}

// run calls lead once this replica holds the lease, and releases the lease only after lead has returned. A process
// leads at most once: if it loses the lease, it aborts.
func (e *election) run(ctx context.Context, lead func(context.Context) error) error {
	won := make(chan context.Context, 1)
	lease := &guardedLease{Interface: e.lock, lost: e.abort}
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: lease, LeaseDuration: leaseDuration, RenewDeadline: renewDeadline, RetryPeriod: retryPeriod,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(term context.Context) { won <- term },
			OnStoppedLeading: func() {},
		},
	})
	if err != nil {
		return err
	}
	defer e.release(context.WithoutCancel(ctx))
	defer lease.disarm()
	defer lifecycle.Start(ctx, elector.Run)()
	select {
	case <-ctx.Done():
		return nil
	case term := <-won:
		defer context.AfterFunc(term, func() { e.abort(notRenewed) })()
		e.leader.Set(1)
		defer e.leader.Set(0)
		return lead(ctx)
	}
}

// release gives the lease up, so that the next leader need not wait for it to expire. The elector's own
// ReleaseOnCancel is not used: after a failed renewal it releases before the term's context ends, and so leaves two
// leaders for that long.
func (e *election) release(ctx context.Context) {
	if record, _, err := e.lock.Get(ctx); err == nil && record.HolderIdentity == e.lock.Identity() {
		record.HolderIdentity = ""
		record.LeaseDurationSeconds = 1
		_ = e.lock.Update(ctx, *record) // failing that, it expires
	}
}
