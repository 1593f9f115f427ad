package cluster

import (
	"context"
	"fmt"
	"sync"
	"time"

	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// guardedLease calls lost as soon as the lease that this replica has held may pass to another.
//
// The elector alone would notice that too late. It counts its deadline from its next attempt and not from its last
// renewal, so after a slow request or a frozen process it goes on beside the successor.
type guardedLease struct {
	resourcelock.Interface
	lost func(cause string)

	// mu guards expiry.
	mu sync.Mutex
	// expiry calls lost actingLimit after the last renewal. It is nil unless this replica holds the lease.
	expiry *time.Timer
}

func (l *guardedLease) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	record, raw, err := l.Interface.Get(ctx)
	if err == nil && record.HolderIdentity != l.Identity() && l.disarm() {
		l.lost(fmt.Sprintf("its holder is now %q", record.HolderIdentity))
	}
	return record, raw, err
}

func (l *guardedLease) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.renew(func() error { return l.Interface.Create(ctx, record) })
}

func (l *guardedLease) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.renew(func() error { return l.Interface.Update(ctx, record) })
}

// renew writes the lease, and moves the expiry. It counts from before the write, since other replicas may see the
// write long before its answer arrives here.
func (l *guardedLease) renew(write func() error) error {
	deadline := time.Now().Add(actingLimit)
	if err := write(); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.expiry == nil {
		l.expiry = time.AfterFunc(time.Until(deadline), func() { l.lost(notRenewed) })
	} else {
		l.expiry.Reset(time.Until(deadline))
	}
	return nil
}

// disarm stops the expiry, and reports whether this replica held the lease.
func (l *guardedLease) disarm() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	held := l.expiry != nil && l.expiry.Stop()
	l.expiry = nil
	return held
}
