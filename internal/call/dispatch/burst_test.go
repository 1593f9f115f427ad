package dispatch

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/call/versions"
	"github.com/tenon-faas/tenon/internal/instance/agent/link"
	"github.com/tenon-faas/tenon/test/testenv"
)

// oneWorker is an executor that gives each function in demand an instance, all at the same address.
type oneWorker struct {
	*Hub
	demands atomic.Int64
}

func (w *oneWorker) Demand(_ string, d lease.Demand) bool {
	if d.Waiting > 0 {
		w.demands.Add(1)
		instance := link.Endpoint{ID: "of-" + d.Namespace, Address: "192.0.2.1:9876"}
		w.Publish(lease.View{Function: d.Function, Limit: 1, Target: 1, Instances: []link.Endpoint{instance}})
	}
	return true
}

func (*oneWorker) Get(namespace, name string) versions.Objects {
	meta := metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID(namespace)}
	return versions.Objects{Function: &fissionv1.Function{ObjectMeta: meta}}
}

func (*oneWorker) OnChange(func(namespace, name string)) {}

func TestThousandsOfFunctionsWakeAtOnceAtOneAddress(t *testing.T) {
	const functions = 2000
	w := &world{t: t}
	executor := &oneWorker{Hub: NewHub()}
	listener := w.listen()
	w.run(func(ctx context.Context) { executor.Serve(ctx, listener, executor) })
	d := NewDispatcher(Options{
		Functions: executor, QueueDepth: 1, Metrics: prometheus.NewRegistry(), Log: slog.New(slog.DiscardHandler),
		DialHub: func(context.Context) (net.Conn, error) { return net.Dial("tcp", listener.Addr().String()) },
	})
	w.run(d.Run)

	var wg sync.WaitGroup
	for n := range functions {
		wg.Go(func() {
			tenant := fmt.Sprint("tenant-", n)
			l, err := d.Acquire(t.Context(), tenant, "hello")
			if err != nil {
				t.Errorf("%s: %v", tenant, err)
				return
			}
			defer l.Release()
			testenv.Equal(t, "the instance", l.(*remoteLease).instance.id, "of-"+tenant)
		})
	}
	wg.Wait()
	// Each heartbeat repeats the demands that are still open, which on a busy machine may be all of them.
	if demands := executor.demands.Load(); demands > 10*functions {
		t.Errorf("%d functions caused %d demands", functions, demands)
	}
}

func TestTheConnectionsOfABurstAreClosedAfterIt(t *testing.T) {
	w := newWorld(t)
	d := w.dispatcher(1, nil)
	d.trimPeriod = 10 * time.Millisecond
	dialled := make(chan net.Conn, 3)
	dial := d.opts.DialAgent
	d.opts.DialAgent = func(e link.Endpoint) (net.Conn, error) {
		conn, err := dial(e)
		if err == nil {
			dialled <- conn
		}
		return conn, err
	}
	w.run(d.Run)
	r, p := &router{d, t}, w.pod()
	w.publish(viewOf(3, p), r)
	var calls []<-chan error
	var releases []func()
	for range 3 {
		calls = append(calls, r.start("/hold", "held"))
		releases = append(releases, receive(t, p.held))
	}
	for n, release := range releases {
		release()
		testenv.Must(t, receive(t, calls[n]))
	}
	conns := []net.Conn{<-dialled, <-dialled, <-dialled}
	testenv.Eventually(t, func() error {
		isClosed := func(conn net.Conn) bool { return conn.SetWriteDeadline(time.Time{}) != nil }
		if open := slices.DeleteFunc(slices.Clone(conns), isClosed); len(open) != 1 {
			return fmt.Errorf("%d of %d connections are open", len(open), len(conns))
		}
		return nil
	})
}
