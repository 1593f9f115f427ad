package standby

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"go.uber.org/goleak"

	"github.com/tenon-faas/tenon/test/testenv"
)

func TestMain(m *testing.M) {
	testenv.SeedProperties()
	goleak.VerifyTestMain(m)
}

type instance struct {
	done chan struct{}
	stop func()
}

func (i *instance) Stop()                 { i.stop() }
func (i *instance) Done() <-chan struct{} { return i.done }

// world has one kind, whose instances take a second to start. Its clock is synctest's.
type world struct {
	*Pools
	t *testing.T

	mu      sync.Mutex
	starts  int
	running map[*instance]bool
	// fault, if it is set, runs instead of a start.
	fault func(context.Context, func(error)) error
}

func inWorld(t *testing.T, bounds Bounds, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, running: map[*instance]bool{}}
		w.Pools = New(Options{Bounds: bounds, Parallel: 4, Metrics: prometheus.NewRegistry(), Log: slog.New(slog.DiscardHandler)})
		defer w.Close()
		w.Offer(map[string]Kind{"kind": {Runtime: "nodejs", Start: w.start}})
		test(w)
	})
}

func (w *world) start(ctx context.Context, delayed func(error)) (Instance, error) {
	w.mu.Lock()
	w.starts++
	fault := w.fault
	w.mu.Unlock()
	if fault != nil {
		return nil, fault(ctx, delayed)
	}
	time.Sleep(time.Second) // whatever ctx says, as a start that cannot be cut short
	i := &instance{done: make(chan struct{})}
	i.stop = sync.OnceFunc(func() {
		w.change(func() { delete(w.running, i) })
		close(i.done)
	})
	w.change(func() { w.running[i] = true })
	return i, nil
}

func (w *world) change(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

func value(metric prometheus.Collector) int { return int(testutil.ToFloat64(metric)) }

// after lets time pass, and then checks the state.
func (w *world) after(d time.Duration, want string) {
	w.t.Helper()
	time.Sleep(d)
	synctest.Wait()
	s := w.metrics.of("nodejs")
	w.mu.Lock()
	defer w.mu.Unlock()
	if got := fmt.Sprintf("%d of %d ready, %d running, %d starts", value(s.ready), value(s.target), len(w.running), w.starts); got != want {
		w.t.Fatalf("after %s: %s, want %s", d, got, want)
	}
}

// use takes an instance for each tenant in turn and stops it, and returns how many there were.
func (w *world) use(tenants ...string) (got int) {
	for _, tenant := range tenants {
		if i := w.Take("kind", tenant); i != nil {
			i.Stop()
			got++
		}
	}
	return got
}

func TestAPoolFollowsDemandAndThenRests(t *testing.T) {
	inWorld(t, Bounds{Min: 2, Max: 5}, func(w *world) {
		w.Expect("another")
		w.after(time.Hour, "0 of 0 ready, 0 running, 0 starts")
		for range 10_000 {
			w.Expect("kind")
		}
		w.after(time.Hour, "2 of 2 ready, 2 running, 2 starts")
		if got := w.use("a", "b", "c", "d", "e", "f", "g"); got != 2 {
			t.Errorf("%d hits", got)
		}
		w.after(time.Minute, "5 of 5 ready, 5 running, 7 starts")
		w.after(retention, "2 of 2 ready, 2 running, 7 starts")
		w.after(24*time.Hour, "2 of 2 ready, 2 running, 7 starts")
		if s := w.metrics.of("nodejs"); value(s.hits) != 2 || value(s.misses) != 5 || value(s.failures) != 0 {
			t.Errorf("the metrics have %d hits, %d misses and %d failures", value(s.hits), value(s.misses), value(s.failures))
		}
	})
}

func TestOneTenantCanNeitherEmptyNorInflateAPool(t *testing.T) {
	inWorld(t, Bounds{Min: 2, Max: 20}, func(w *world) {
		w.Expect("kind")
		time.Sleep(time.Minute)
		got, s := 0, w.metrics.of("nodejs")
		for range 6000 {
			got += w.use("greedy")
			time.Sleep(10 * time.Millisecond)
			if value(s.ready) == 0 || value(s.target) > perTenant {
				t.Fatalf("%d of %d are ready", value(s.ready), value(s.target))
			}
		}
		if most := perTenant * int(time.Minute/window); got < 12 || got > most || value(s.limited) != 6000-got {
			t.Errorf("it got %d in a minute, want 12 to %d, and was limited %d times", got, most, value(s.limited))
		}
		if w.use("other") != 1 {
			t.Error("another tenant got none")
		}
	})
}

func TestAStreamOfRequestsDoesNotHoldUpTheRefill(t *testing.T) {
	inWorld(t, Bounds{Min: 0, Max: 20}, func(w *world) {
		got := 0
		for n := range 1000 {
			got += w.use(fmt.Sprint(n))
			time.Sleep(10 * time.Millisecond)
		}
		if got < 20 {
			t.Errorf("%d hits in 10 s, with 4 starts at a time", got)
		}
	})
}

func TestAnInstanceThatIsTakenIsLeftAlone(t *testing.T) {
	inWorld(t, Bounds{Min: 1, Max: 1}, func(w *world) {
		w.Expect("kind")
		time.Sleep(time.Minute)
		taken := w.Take("kind", "a")
		w.after(time.Second/2, "0 of 1 ready, 1 running, 2 starts")
		w.Offer(nil) // with one starting
		w.after(time.Minute, "0 of 0 ready, 1 running, 2 starts")
		taken.Stop()
		if w.use("b") != 0 {
			t.Error("a kind that is not on offer has instances")
		}
	})
}

func TestAnImageThatCannotBePulledIsAskedForOnce(t *testing.T) {
	inWorld(t, Bounds{Min: 3, Max: 5}, func(w *world) {
		w.fault = func(ctx context.Context, delayed func(error)) error {
			delayed(errors.New("no such image"))
			<-ctx.Done()
			return ctx.Err()
		}
		w.Expect("kind")
		w.use("a", "b", "c", "d")
		w.after(24*time.Hour, "0 of 3 ready, 0 running, 1 starts")
	})
}

func TestFailingStartsEndUntilTheNextRequest(t *testing.T) {
	for name, fault := range map[string]func(context.Context, func(error)) error{
		"refused": func(context.Context, func(error)) error { return errors.New("refused") },
		"hung":    func(ctx context.Context, _ func(error)) error { <-ctx.Done(); return ctx.Err() },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, Bounds{Min: 2, Max: 2}, func(w *world) {
				w.fault = fault
				w.Expect("kind")
				w.after(24*time.Hour, "0 of 2 ready, 0 running, 8 starts")
				w.use("a", "b")
				w.after(24*time.Hour, "0 of 2 ready, 0 running, 9 starts")
				w.change(func() { w.fault = nil })
				w.use("a")
				w.after(time.Minute, "2 of 2 ready, 2 running, 11 starts")
			})
		})
	}
}

func TestInstancesThatEndAreReplacedButNotForEver(t *testing.T) {
	inWorld(t, Bounds{Min: 1, Max: 1}, func(w *world) {
		end := func() {
			var all []*instance
			w.change(func() { all = slices.Collect(maps.Keys(w.running)) })
			for _, i := range all {
				i.Stop()
			}
		}
		w.Expect("kind")
		for range 20 { // as when nodes are replaced
			time.Sleep(time.Hour)
			end()
		}
		w.after(time.Hour, "1 of 1 ready, 1 running, 21 starts")
		for range 3600 {
			end()
			time.Sleep(2 * time.Second)
		}
		w.after(time.Hour, "0 of 1 ready, 0 running, 29 starts")
	})
}
