package relay

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tenon-faas/tenon/internal/instance/agent/link"
)

// These run on the test's own clock, since a real one could let a reservation expire at any point.

func admits(t *testing.T, g *Admission, flags, want byte) {
	t.Helper()
	if got := g.admit(1, flags); got != want {
		t.Fatalf("a call with the flags %04b got %c, want %c", flags, got, want)
	}
}

func TestSlotsAreReservedInOrderAndExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := NewAdmission(nil)
		g.Start()
		admits(t, g, 0, link.Admitted)
		notified, waiters := make(chan string, 9), map[string]*waiter{}
		for _, name := range []string{"first", "leaver", "idler", "fourth", "fifth"} {
			waiters[name] = &waiter{limit: 1, notify: func(status byte) { notified <- fmt.Sprintf("%s %c", name, status) }}
			g.enqueue(waiters[name])
		}
		expectNotified := func(want ...string) {
			t.Helper()
			var got []string
			for synctest.Wait(); len(notified) > 0; {
				got = append(got, <-notified)
			}
			if !slices.Equal(got, want) {
				t.Fatalf("the routers heard %q, want %q", got, want)
			}
		}
		g.leave(waiters["leaver"])
		expectNotified()

		g.answered()
		expectNotified("first K")
		admits(t, g, 0, link.Full)
		admits(t, g, link.FlagReserved, link.Admitted)
		time.Sleep(10 * reservationTimeout)
		expectNotified()

		g.answered()
		expectNotified("idler K")
		time.Sleep(reservationTimeout)
		expectNotified("fourth K")
		admits(t, g, link.FlagReserved, link.Admitted)
		admits(t, g, link.FlagReserved, link.Full) // the idler, too late

		g.Close()
		expectNotified("fifth G")
	})
}

func TestIdleTimeCountsFromTheEndOfTheLastBody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := NewAdmission(nil)
		after := func(wait time.Duration, want bool) {
			t.Helper()
			time.Sleep(wait)
			g.CloseIfIdle(time.Minute)
			if closed, unused := g.State(); closed != want {
				t.Fatalf("closed is %v after %s unused, want %v", closed, unused, want)
			}
		}
		after(time.Hour, false) // it waits in a pool
		g.Start()
		after(time.Minute-1, false)
		admits(t, g, 0, link.Admitted)
		g.answered()
		after(time.Hour, false)
		g.done()
		after(time.Minute-1, false)
		after(1, true)
		admits(t, g, 0, link.Gone)
	})
}
