package canary

import (
	"math"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/tenon-faas/tenon/internal/call/live"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestMain(m *testing.M) {
	testenv.SeedProperties()
	goleak.VerifyTestMain(m)
}

var shop = routed("acme", "shop", "v2")

func routed(namespace, trigger, function string) Subject {
	return Subject{Namespace: namespace, Trigger: trigger, Function: function}
}

func (c *Counter) call(s Subject, failed bool) { c.Count(s.Namespace, s.Trigger, s.Function, failed) }

func TestCounterCountsOnlyWhileItIsAsked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c Counter
		c.call(shop, true)
		first := c.read(shop)
		for range 10 {
			c.call(shop, false)
			for _, other := range []Subject{routed("other", "shop", "v2"), routed("acme", "other", "v2"), routed("acme", "shop", "v1")} {
				c.call(other, true)
			}
			time.Sleep(maxPoll)
			c.read(shop)
		}
		if got := c.read(shop); got != (Reading{first.Series, Counts{Succeeded: 10}}) {
			t.Errorf("got %+v after %+v and 10 calls", got, first)
		}
		time.Sleep(2 * forgetAfter)
		c.all.Range(func(subject, _ any) bool {
			t.Errorf("%v is kept with nobody asking", subject)
			return true
		})
		if c.read(shop).Series == first.Series {
			t.Error("counts that start again have the same series")
		}
	})
}

func TestCountingAllocatesNothing(t *testing.T) {
	var c Counter
	c.read(shop)
	if n := testing.AllocsPerRun(100, func() { c.call(shop, true); c.call(Subject{Namespace: shop.Trigger}, true) }); n > 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestRemoteReadsEveryRouter(t *testing.T) {
	var a, b Counter
	var addresses []string
	remote := Remote{Addresses: func() []string { return addresses }}
	if _, err := remote.Read(t.Context(), shop); err == nil {
		t.Error("no router at all counts as all of them")
	}
	start := func(h http.Handler) {
		server := httptest.NewTLSServer(h)
		t.Cleanup(server.Close)
		addresses, remote.Client = append(addresses, server.Listener.Addr().String()), server.Client()
	}
	start(&a)
	start(&b)
	w := newWindow(windowInputs{}, time.Time{})
	poll := func() {
		readings, err := remote.Read(t.Context(), shop)
		w.add(readings, err == nil)
	}
	poll()
	a.call(shop, false)
	b.call(shop, true)
	poll()
	if w.sum != (Counts{1, 1}) || w.missed != 0 {
		t.Errorf("two routers: %+v", w)
	}
	start(live.Local{}) // as one of an earlier release answers
	a.call(shop, false)
	poll()
	if w.sum != (Counts{2, 1}) || w.missed != 1 {
		t.Errorf("with one that gives no counts: %+v", w)
	}
}

// Routers come, go, restart and fall silent. The sum has each call once, if its router was read before and after it.
func TestWindowSumsWhatItCanKnow(t *testing.T) {
	type router struct {
		Counter
		read   bool
		unread Counts
	}
	rapid.Check(t, func(t *rapid.T) {
		routers, w := []*router{{}, {}, {}}, newWindow(windowInputs{}, time.Time{})
		var want Counts
		pick := rapid.IntRange(0, len(routers)-1)
		t.Repeat(map[string]func(*rapid.T){
			"call": func(t *rapid.T) {
				r, failed := routers[pick.Draw(t, "router")], rapid.Bool().Draw(t, "failed")
				r.call(shop, failed)
				switch {
				case !r.read:
				case failed:
					r.unread.Failed++
				default:
					r.unread.Succeeded++
				}
			},
			"replace": func(t *rapid.T) { routers[pick.Draw(t, "router")] = &router{} },
			"an earlier window's call": func(t *rapid.T) {
				if r := routers[pick.Draw(t, "router")]; !r.read {
					r.Counter.read(shop)
					r.call(shop, true)
				}
			},
			"poll": func(t *rapid.T) {
				silent := rapid.IntRange(-1, len(routers)-1).Draw(t, "silent")
				var readings []Reading
				for i, r := range routers {
					if i != silent {
						readings = append(readings, r.Counter.read(shop))
						want = Counts{want.Succeeded + r.unread.Succeeded, want.Failed + r.unread.Failed}
						r.read, r.unread = true, Counts{}
					}
				}
				w.add(readings, silent < 0)
				if w.sum != want {
					t.Fatalf("the sum is %+v, want %+v", w.sum, want)
				}
			},
		})
	})
}

func TestArithmeticIsFissions(t *testing.T) {
	for _, test := range []struct {
		from      weights
		increment int
		want      weights
	}{
		{weights{100, 0}, 20, weights{80, 20}},
		{weights{20, 80}, 20, promoted},
		{weights{3, 1}, 20, weights{0, 21}},
		{weights{500, 500}, 1, promoted},
		{weights{99, 1}, math.MaxInt, promoted},
	} {
		if got := test.from.stepped(test.increment); got != test.want {
			t.Errorf("%v by %d is %v, want %v", test.from, test.increment, got, test.want)
		}
	}
	for counts, want := range map[Counts]int64{{}: 0, {891, 109}: 10, {89, 11}: 11, {0, 1}: 100} {
		if got := counts.percentFailed(); got != want {
			t.Errorf("%+v is %d%%, want %d%%", counts, got, want)
		}
	}
}
