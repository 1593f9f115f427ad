package cluster

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/test/testenv"
)

// fakeLease is a Lease behind an API server that may be slow or silent.
type fakeLease struct {
	resourcelock.Interface

	mu        sync.Mutex
	record    resourcelock.LeaderElectionRecord
	renewedAt time.Time
	// lastAnswer, if it is set, is how long the answer to the next write takes. No other follows.
	lastAnswer time.Duration
	silent     bool
}

func (*fakeLease) Identity() string { return "me" }

func (*fakeLease) Describe() string { return "lease" }

func (*fakeLease) RecordEvent(string) {}

func (l *fakeLease) Get(context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.silent {
		return nil, nil, context.DeadlineExceeded
	}
	return new(l.record), []byte(l.record.HolderIdentity), nil
}

func (l *fakeLease) Update(_ context.Context, record resourcelock.LeaderElectionRecord) error {
	l.mu.Lock()
	if l.silent || l.record.HolderIdentity == "other" {
		l.mu.Unlock()
		return context.DeadlineExceeded
	}
	delay := l.lastAnswer
	l.record, l.renewedAt, l.silent = record, time.Now(), delay > 0
	l.mu.Unlock()
	time.Sleep(delay)
	return nil
}

func TestALeaderStopsBeforeItsSuccessorCanStart(t *testing.T) {
	for _, tt := range []struct {
		name  string
		fault func(*fakeLease)
		// within counts from the last renewal.
		within time.Duration
	}{
		{"the API server is gone", func(l *fakeLease) { l.silent = true }, actingLimit},
		{"its last answer is slow", func(l *fakeLease) { l.lastAnswer = renewDeadline / 2 }, actingLimit},
		{"another has the lease", func(l *fakeLease) { l.record.HolderIdentity = "other" }, retryPeriod},
	} {
		t.Run(tt.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				lease, aborted := &fakeLease{}, make(chan string, 3)
				e := newTestElection(lease, aborted)
				defer lifecycle.Start(t.Context(), func(ctx context.Context) { _ = e.run(ctx, slowToStop) })()
				time.Sleep(time.Minute + retryPeriod/2)
				lease.mu.Lock()
				tt.fault(lease)
				lease.mu.Unlock()

				<-aborted
				lease.mu.Lock()
				defer lease.mu.Unlock()
				if acted := time.Since(lease.renewedAt); acted > tt.within || acted >= leaseDuration {
					t.Errorf("it acts for %s after its last renewal, want at most %s", acted, tt.within)
				}
			})
		})
	}
}

func TestALeaderThatIsToldToStopKeepsTheLeaseUntilItHas(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lease, aborted := &fakeLease{}, make(chan string, 3)
		ctx, stop := context.WithTimeout(t.Context(), time.Minute)
		defer stop()
		testenv.Must(t, newTestElection(lease, aborted).run(ctx, slowToStop))
		time.Sleep(time.Hour)
		if len(aborted) > 0 || lease.record.HolderIdentity != "" {
			t.Errorf("it aborted %d times, and left the lease to %q", len(aborted), lease.record.HolderIdentity)
		}
	})
}

func newTestElection(lease *fakeLease, aborted chan<- string) *election {
	leader := prometheus.NewGauge(prometheus.GaugeOpts{Name: "leader"})
	return &election{lock: lease, leader: leader, abort: func(cause string) { aborted <- cause }}
}

// slowToStop leads with a delivery that outlasts any lease.
func slowToStop(ctx context.Context) error {
	<-ctx.Done()
	time.Sleep(2 * leaseDuration)
	return nil
}
