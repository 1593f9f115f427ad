package dispatch

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/tenon-faas/tenon/test/testenv"
)

// tally is the Limiter of a router with one tenant.
type tally struct {
	mu         sync.Mutex
	own, peers Use
}

func (l *tally) use(spent time.Duration, inFlight int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.own.Spent += spent
	l.own.InFlight = inFlight
}

func (l *tally) TakeUse() []Use {
	l.mu.Lock()
	defer l.mu.Unlock()
	use := Use{Namespace: "acme", Tenant: "uid", Spent: l.own.Spent, InFlight: l.own.InFlight}
	l.own.Spent = 0
	return []Use{use}
}

func (l *tally) AddPeerUse(use Use) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.peers.Spent += use.Spent
	l.peers.InFlight = use.InFlight
}

func (l *tally) ForgetPeers() { l.AddPeerUse(Use{}) }

func (l *tally) awaitPeers(t *testing.T, spent time.Duration, inFlight int64) {
	t.Helper()
	testenv.Eventually(t, func() error {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.peers.Spent != spent || l.peers.InFlight != inFlight {
			return fmt.Errorf("the router has received %+v, want %s and %d", l.peers, spent, inFlight)
		}
		return nil
	})
}

func TestRoutersLearnWhatTheOthersHaveAdmitted(t *testing.T) {
	w := newWorld(t)
	join := func() (*tally, func()) {
		l := &tally{}
		l.use(time.Hour, 0) // before it has a connection, and so never charged
		d := w.dispatcher(1, l)
		stop := w.run(d.Run)
		testenv.Eventually(t, func() error {
			if !d.HasSynced() {
				return fmt.Errorf("the router has no connection")
			}
			return nil
		})
		return l, stop
	}
	a, _ := join()
	b, _ := join()
	c, stopC := join()
	a.use(time.Second, 1)
	b.use(2*time.Second, 10)
	c.use(4*time.Second, 100)
	a.awaitPeers(t, 6*time.Second, 110)
	b.awaitPeers(t, 5*time.Second, 101)
	c.awaitPeers(t, 3*time.Second, 11)

	stopC()
	a.awaitPeers(t, 6*time.Second, 10)
	w.resign()
	a.awaitPeers(t, 6*time.Second, 0)
	w.lead()
	a.awaitPeers(t, 6*time.Second, 10)
}
