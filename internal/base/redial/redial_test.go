package redial

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tenon-faas/tenon/test/testenv"
)

const (
	name   = "storage.test:8443"
	first  = "192.0.2.1:8443"
	second = "192.0.2.2:8443"
)

var (
	errLookup  = errors.New("the lookup timed out")
	errRefused = errors.New("connection refused")
)

// fakeCluster has one Service, and records what is dialled.
type fakeCluster struct {
	service  string
	dnsDown  bool
	refusals int // how many more connections the Service refuses
	dialled  []string
}

type fakeConn struct {
	net.Conn
	remote string
}

func (c fakeConn) RemoteAddr() net.Addr {
	return net.TCPAddrFromAddrPort(netip.MustParseAddrPort(c.remote))
}

func (c *fakeCluster) connect(_ context.Context, _, address string) (net.Conn, error) {
	c.dialled = append(c.dialled, address)
	switch {
	case address == name && c.dnsDown:
		return nil, errLookup
	case address != name && address != c.service:
		return nil, errRefused
	case c.refusals > 0:
		c.refusals--
		return nil, errRefused
	}
	return fakeConn{remote: c.service}, nil
}

func (c *fakeCluster) dialer() *Dialer {
	return &Dialer{limit: Limit{Timeout: 2 * time.Second}, connect: c.connect}
}

// wantDial dials an address, and compares what was tried. Tries in a row of one address count as one.
func (c *fakeCluster) wantDial(t *testing.T, d *Dialer, address string, tried ...string) {
	t.Helper()
	c.dialled = nil
	_, err := d.Dial(t.Context(), "tcp", address)
	testenv.Must(t, err)
	testenv.Equal(t, "what it dialled", slices.Compact(c.dialled), tried)
}

func TestAServiceIsLookedUpOnlyOnceUntilItMoves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := &fakeCluster{service: first}
		d := cluster.dialer()
		cluster.wantDial(t, d, name, name)
		cluster.wantDial(t, d, name, first)
		cluster.service = second
		cluster.wantDial(t, d, name, first, name)
		cluster.wantDial(t, d, name, second)
	})
}

func TestAReplicaThatDoesNotListenCostsLittleTimeAndNoLookup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := &fakeCluster{service: first}
		d := cluster.dialer()
		cluster.wantDial(t, d, name, name)
		cluster.refusals = 3
		began := time.Now()
		cluster.wantDial(t, d, name, first)
		testenv.Equal(t, "the wait", time.Since(began), 7*time.Millisecond)
	})
}

func TestAServiceThatRestartsIsReachedWhileDNSIsDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := &fakeCluster{service: first}
		d := cluster.dialer()
		cluster.wantDial(t, d, name, name)
		cluster.dnsDown, cluster.refusals = true, 13
		cluster.wantDial(t, d, name, first, name, first)
	})
}

func TestAnIPAddressIsNotRemembered(t *testing.T) {
	cluster := &fakeCluster{service: first}
	d := cluster.dialer()
	cluster.wantDial(t, d, first, first)
	for address := range d.found.Range {
		t.Errorf("it keeps %v", address)
	}
}

func TestADialEndsOnceItsTriesAndItsTimeAreBothUsed(t *testing.T) {
	for limit, tries := range map[Limit]int{
		{}:                                1,
		{Tries: 20, Timeout: time.Second}: 20,
		{Tries: 3, Timeout: time.Second}:  13,
	} {
		synctest.Test(t, func(t *testing.T) {
			cluster := &fakeCluster{dnsDown: true}
			_, err := (&Dialer{limit: limit, connect: cluster.connect}).Dial(t.Context(), "tcp", name)
			if !errors.Is(err, errLookup) || len(cluster.dialled) != tries {
				t.Errorf("with %+v it gave %v after %d tries, want %d", limit, err, len(cluster.dialled), tries)
			}
		})
	}
}
