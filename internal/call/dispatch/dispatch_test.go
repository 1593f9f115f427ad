package dispatch

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"reflect"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/tenon-faas/tenon/internal/base/upstream"
	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/instance/agent/link"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestTheLimitHoldsOverAllRoutersAndEachCallRunsOnce(t *testing.T) {
	for _, tt := range []struct{ limit, pods, callers int }{{1, 1, 1}, {1, 1, 4}, {1, 3, 2}, {3, 2, 8}} {
		t.Run(fmt.Sprintf("%+v", tt), func(t *testing.T) {
			w := newWorld(t)
			var pods []*pod
			for range tt.pods {
				pods = append(pods, w.pod())
			}
			w.publish(viewOf(tt.limit, pods...))
			var wg sync.WaitGroup
			var sent, ran []string
			for _, r := range []*router{w.router(99), w.router(99)} {
				for range tt.callers {
					first := len(sent)
					for i := range 100 / tt.callers {
						sent = append(sent, fmt.Sprint([]string{"small", "stream"}[i%2], len(sent)))
					}
					own := sent[first:]
					wg.Go(func() {
						for _, name := range own {
							if err := r.call(t.Context(), "/work", name); err != nil {
								t.Errorf("%s: %v", name, err)
								return
							}
						}
					})
				}
			}
			wg.Wait()
			for _, p := range pods {
				own, most := p.seen()
				ran = append(ran, own...)
				if most > tt.limit {
					t.Errorf("an instance ran %d calls at once", most)
				}
			}
			slices.Sort(sent)
			slices.Sort(ran)
			if !slices.Equal(ran, sent) {
				t.Errorf("%d calls were sent, and these %d ran: %v", len(sent), len(ran), ran)
			}
		})
	}
}

func TestABusyRouterKeepsNoInstanceToItself(t *testing.T) {
	w := newWorld(t)
	p, busy, quiet := w.pod(), w.router(999), w.router(1)
	w.publish(viewOf(1, p))
	const backlog = 300
	calls := []<-chan error{busy.start("/hold", "first")}
	release := receive(t, p.held)
	for range backlog {
		calls = append(calls, busy.start("/work", "busy"))
	}
	w.demand(waitingAre(backlog))
	calls = append(calls, quiet.start("/", "quiet"))
	w.demand(waitingAre(1))
	release()
	for _, done := range calls {
		testenv.Must(t, receive(t, done))
	}
	if ran, _ := p.seen(); slices.Index(ran, "quiet") > backlog/2 {
		t.Errorf("the quiet router's call came after %d of the other's %d", slices.Index(ran, "quiet"), backlog)
	}
}

// The agent's message that it has reserved a slot for a router can overtake its refusal of that router's earlier call.
func TestAReservedSlotOutweighsAnEarlierRefusal(t *testing.T) {
	w := newWorld(t)
	p, r := w.pod(), w.router(1)
	w.publish(viewOf(1, p), r)
	refused, err := r.Acquire(t.Context(), "acme", "hello")
	testenv.Must(t, err)
	own := refused.(*remoteLease)
	own.function.mu.Lock()
	own.instance.slotReserved = true
	own.function.mu.Unlock()

	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	next, err := refused.Retry(impatient, link.ErrFull)
	if err != nil {
		t.Fatalf("the call has to wait, while the agent keeps a slot for it: %v", err)
	}
	next.Release()
}

func TestWarmCallsGoOnWithNoHubAndTheNextHubLearnsTheDemand(t *testing.T) {
	w := newWorld(t)
	old, fresh, r := w.pod(), w.pod(), w.router(1)
	w.publish(viewOf(1, old), r)
	w.resign()
	testenv.Must(t, r.call(t.Context(), "/", "warm"))
	held := r.start("/hold", "held")
	release := receive(t, old.held)
	cold := r.start("/", "cold")

	for range 2 { // the second hub can learn the demand only from the new connection
		w.lead(viewOf(1, old))
		_, got := w.demand(waitingAre(1))
		want := lease.Demand{Namespace: "acme", Name: "hello", Function: "uid", Calls: 1, Waiting: 1, Known: 1, Last: got.Last}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("the demand is %+v, want %+v", got, want)
		}
		gone := w.leader.Load()
		w.resign()
		if len(gone.demands) != 1 {
			t.Errorf("the hub has had the demands %+v, want those of one router", gone.demands)
		}
		for _, d := range gone.demands {
			if d.Calls+d.Waiting > 0 {
				t.Errorf("a router that has gone still demands %+v", d)
			}
		}
	}
	w.lead(viewOf(1, old, fresh))
	testenv.Must(t, receive(t, cold))
	release()
	testenv.Must(t, receive(t, held))

	w.resign()
	w.lead() // it has adopted none
	r.awaitEmpty()
}

func TestAnInstanceThatIsPublishedAgainServesAgain(t *testing.T) {
	w := newWorld(t)
	p, r := w.pod(), w.router(1)
	w.publish(viewOf(2, p), r)
	held := r.start("/hold", "held")
	release := receive(t, p.held)
	w.publish(viewOf(2), r)
	w.publish(viewOf(2, p), r)
	testenv.Must(t, r.call(t.Context(), "/", "beside the held call"))
	release()
	testenv.Must(t, receive(t, held))
	testenv.Must(t, r.call(t.Context(), "/", "after it"))
	w.publish(viewOf(2))
	r.awaitEmpty()
}

func TestARefusalEndsOnlyTheCallsThatWaitedForIt(t *testing.T) {
	for _, why := range []error{
		lease.ErrNotFound,
		fmt.Errorf("%w: access: forbidden", lease.ErrTenant),
		fmt.Errorf("%w: pods has the limit 2", lease.ErrQuota),
		&lease.Error{Reason: "LoadFailed", Public: "it does not load", Detail: "line 3"},
	} {
		t.Run(why.Error(), func(t *testing.T) {
			w := newWorld(t)
			r, other := w.router(9), w.router(9)
			early := r.start("/", "early")
			id, demand := w.demand(waitingAre(1))
			spared := []<-chan error{r.start("/", "late")}
			w.demand(waitingAre(2))
			spared = append(spared, other.start("/", "another router's"))
			w.demand(waitingAre(1))

			w.leader.Load().Refuse(id, demand, why)
			got := receive(t, early)
			if !reflect.DeepEqual(got, why) {
				t.Errorf("the call gave %#v, want %#v", got, why)
			}
			w.publish(viewOf(1, w.pod()))
			for _, done := range spared {
				testenv.Must(t, receive(t, done))
			}
		})
	}
}

func TestOnlyTheFirstCallThatWaitedForAnInstanceIsCold(t *testing.T) {
	w := newWorld(t)
	r, other, leases := w.router(9), w.router(9), make(chan lease.Lease, 3)
	acquire := func(r *router) {
		l, err := r.Acquire(t.Context(), "acme", "hello")
		leases <- l
		if err != nil {
			t.Error(err)
		}
	}
	go acquire(r)
	go acquire(r)
	w.demand(waitingAre(2))
	view := viewOf(5, w.pod())
	view.Memory = 192 << 20
	w.publish(view, r, other)
	acquire(other)
	cold := 0
	for range 3 {
		l := receive(t, leases)
		l.Release()
		if l.Memory() != view.Memory {
			t.Errorf("the memory is %d", l.Memory())
		}
		if l.Cold() {
			cold++
		}
	}
	if cold != 1 {
		t.Errorf("%d calls were cold", cold)
	}
}

func TestTheExecutorMaySeeAFunctionLate(t *testing.T) {
	w := newWorld(t)
	r := w.router(1)
	w.unknown.Store(true)
	if err := r.call(t.Context(), "/", "deleted"); !errors.Is(err, lease.ErrNotFound) {
		t.Errorf("a call of a function that the executor never sees gave %v", err)
	}
	w.demand(waitingAre(0))
	done := r.start("/", "new")
	w.demand(waitingAre(1))
	w.unknown.Store(false)
	w.publish(viewOf(1, w.pod()))
	testenv.Must(t, receive(t, done))
}

func TestTheQueueIsBoundedAndAnIdleFunctionLeavesNothing(t *testing.T) {
	w := newWorld(t)
	r := w.router(2)
	if _, err := r.Acquire(t.Context(), "acme", "missing"); !errors.Is(err, lease.ErrNotFound) {
		t.Errorf("a function that does not exist gave %v", err)
	}
	ctx, leave := context.WithCancel(t.Context())
	left := make(chan error, 1)
	go func() { left <- r.call(ctx, "/", "leaves") }()
	stays := r.start("/", "stays")
	w.demand(waitingAre(2))
	if err := r.call(t.Context(), "/", "third"); !errors.Is(err, lease.ErrQueueFull) {
		t.Errorf("a call beyond the bound gave %v", err)
	}
	leave()
	if err := receive(t, left); !errors.Is(err, context.Canceled) {
		t.Errorf("the caller that left got %v", err)
	}
	w.demand(waitingAre(1))

	p := w.pod()
	w.publish(viewOf(1, p))
	testenv.Must(t, receive(t, stays))
	if ran, _ := p.seen(); !slices.Equal(ran, []string{"stays"}) {
		t.Errorf("the calls that ran are %q", ran)
	}
	w.publish(viewOf(1))
	r.awaitEmpty()
	w.demand(func(d lease.Demand) bool { return d.Calls+d.Waiting == 0 })
}

func TestAnInstanceThatTakesNoCallIsPassedOverAndReported(t *testing.T) {
	for name, spoil := range map[string]func(w *world, bad, good *pod){
		"it hangs up": func(w *world, bad, _ *pod) {
			server := httptest.NewServer(nil) // it speaks no TLS
			w.t.Cleanup(server.Close)
			bad.Endpoint.Address = server.Listener.Addr().String()
		},
		"another has its address": func(_ *world, bad, good *pod) { bad.Endpoint.Address = good.Endpoint.Address },
		"it is closed": func(w *world, bad, _ *pod) {
			_, err := bad.Ask(w.t.Context(), link.Request{Verb: link.Close})
			testenv.Must(w.t, err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			bad, good, r := w.pod(), w.pod(), w.router(1)
			spoil(w, bad, good)
			w.publish(viewOf(1, bad, good), r)
			testenv.Must(t, r.call(t.Context(), "/", "stream"))
			w.demand(func(d lease.Demand) bool {
				reported := d.Unreachable // for the controller to look into
				if name == "it is closed" {
					reported = d.Discard
				}
				return d.Known == 1 && slices.Equal(reported, []string{bad.Endpoint.ID})
			})
			if ran, _ := good.seen(); len(ran) != 1 {
				t.Errorf("the good instance ran %q", ran)
			}
		})
	}
}

func TestACallThatIsBrokenOffIsExplainedAndNotSentAgain(t *testing.T) {
	w := newWorld(t)
	p, r := w.pod(), w.router(1)
	w.publish(viewOf(1, p))
	l, err := r.Acquire(t.Context(), "acme", "hello")
	testenv.Must(t, err)
	defer l.Release()
	err = send(l, &upstream.Request{HTTP: httptest.NewRequest(http.MethodGet, "/crash", nil)}, "")
	if err == nil || errors.Is(err, upstream.ErrNotSent) {
		t.Errorf("the call gave %v", err)
	}
	why := &lease.Error{Reason: "InstanceEnded", Public: "it ran out of memory"}
	w.publish(viewOf(1), r)
	w.leader.Load().PublishExit("uid", p.Endpoint.ID, why)
	if got := l.ExitReason(); !reflect.DeepEqual(got, why) {
		t.Errorf("the exit reason is %v, want %v", got, why)
	}
}

func TestOnceOnlyInstancesRunOneCallEachOverAllRouters(t *testing.T) {
	w := newWorld(t)
	pods, routers := []*pod{w.pod(), w.pod(), w.pod(), w.pod()}, []*router{w.router(9), w.router(9)}
	view := viewOf(1, pods...)
	view.OnceOnly = true
	w.publish(view)
	var calls []<-chan error
	for i := range pods {
		calls = append(calls, routers[i%2].start("/work", fmt.Sprint(i)))
	}
	for _, done := range calls {
		testenv.Must(t, receive(t, done))
	}
	for i, p := range pods {
		if ran, _ := p.seen(); len(ran) != 1 {
			t.Errorf("instance %d ran %q", i, ran)
		}
	}
}

// The executor has the instance as unused, and so would start no other.
func TestACallThatIsNotSentSpendsNoOnceOnlyInstance(t *testing.T) {
	w := newWorld(t)
	p, r := w.pod(), w.router(1)
	view := viewOf(1, p)
	view.OnceOnly, view.Specializes = true, true
	w.publish(view)
	if err := r.call(t.Context(), "/v2/%73pecialize", "guarded"); !errors.Is(err, lease.ErrNotFound) {
		t.Errorf("a call to the path that loads code gave %v", err)
	}
	testenv.Must(t, r.call(t.Context(), "/", "sent"))
	if ran, _ := p.seen(); !slices.Equal(ran, []string{"sent"}) {
		t.Errorf("the calls that ran are %q", ran)
	}
}

func TestALeaseSaysWhoseItsInstanceIs(t *testing.T) {
	w := newWorld(t)
	view := viewOf(1, w.pod())
	view.Tenant = "its-uid"
	w.publish(view)
	l, err := w.router(1).Acquire(t.Context(), "acme", "hello")
	testenv.Must(t, err)
	defer l.Release()
	if l.Tenant() != view.Tenant {
		t.Errorf("the tenant is %q", l.Tenant())
	}
}

func TestARuntimeThatTakesNoCodeOverHTTPHasEveryPath(t *testing.T) {
	w := newWorld(t)
	w.publish(viewOf(1, w.pod()))
	testenv.Must(t, w.router(1).call(t.Context(), "/specialize", "its own"))
}

func TestAHungInstanceIsClosedToEveryRouterWithNoController(t *testing.T) {
	w := newWorld(t)
	p, r := w.pod(), w.router(1)
	w.publish(viewOf(1, p), r)
	testenv.Must(t, r.call(t.Context(), "/", "warm"))
	w.resign()
	l, err := r.Acquire(t.Context(), "acme", "hello")
	testenv.Must(t, err)
	defer l.Release()
	request := &upstream.Request{HTTP: httptest.NewRequest(http.MethodGet, "/hold", nil)}
	_, exchange, err := l.Send(request, time.Now().Add(time.Second)) //nolint:bodyclose // there is no answer
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("the call gave %v", err)
	}
	l.Discard()
	_ = exchange.Close()
	testenv.Eventually(t, func() error {
		if reply, err := p.Ask(t.Context(), link.Request{Verb: link.State}); err != nil || !reply.Closed {
			return fmt.Errorf("the agent says %+v, %w", reply, err)
		}
		return nil
	})
}
