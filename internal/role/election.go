package role

import (
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordination "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/tenon-faas/tenon/internal/lifecycle"
	"github.com/tenon-faas/tenon/internal/permission"
)

// A leader that crashes is replaced after leaseDuration. One that cannot renew for renewDeadline stops.
const (
	leaseDuration = 15 * time.Second
	renewDeadline = 10 * time.Second
	retryPeriod   = time.Second
)

type election struct {
	lock   resourcelock.Interface
	leader prometheus.Gauge
}

func newElection(p *process, config *rest.Config) (*election, error) {
	config = rest.CopyConfig(config)
	config.Timeout = renewDeadline / 2 // so that one hung request does not lose the lead
	client, err := coordination.NewForConfig(config)
	return &election{
		leader: promauto.With(p.metrics).NewGauge(prometheus.GaugeOpts{Name: "tenon_controller_leader", Help: "1 on the controller that leads."}),
		lock: &resourcelock.LeaseLock{
			LeaseMeta: metav1.ObjectMeta{Namespace: p.Namespace, Name: permission.Lease}, Client: client,
			LockConfig: resourcelock.ResourceLockConfig{Identity: p.Pod},
		},
	}, err
}

// run calls lead once this replica has the lease, and gives that up only after
// lead has returned. A process leads once: to lose the lease is an error.
func (e *election) run(ctx context.Context, lead func(context.Context) error) error {
	won := make(chan context.Context, 1)
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: e.lock, LeaseDuration: leaseDuration, RenewDeadline: renewDeadline, RetryPeriod: retryPeriod,
		Callbacks: leaderelection.LeaderCallbacks{OnStartedLeading: func(term context.Context) { won <- term }, OnStoppedLeading: func() {}},
	})
	if err != nil {
		return err
	}
	defer e.release(context.WithoutCancel(ctx))
	defer lifecycle.Start(ctx, elector.Run)()
	select {
	case <-ctx.Done():
		return nil
	case term := <-won:
		leading, stop := context.WithCancel(ctx)
		defer stop()
		defer context.AfterFunc(term, stop)()
		e.leader.Set(1)
		err := lead(leading)
		if e.leader.Set(0); term.Err() != nil {
			return errors.New("the lease could not be renewed in time; starting again, to stand by")
		}
		return err
	}
}

// release spares the next leader the wait. The elector's own would come before
// the end of a lost term, and so leave two leaders for as long as it takes.
func (e *election) release(ctx context.Context) {
	if record, _, err := e.lock.Get(ctx); err == nil && record.HolderIdentity == e.lock.Identity() {
		record.HolderIdentity, record.LeaseDurationSeconds = "", 1
		_ = e.lock.Update(ctx, *record) // failing that, it expires
	}
}
