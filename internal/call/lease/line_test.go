package lease_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tenon-faas/tenon/internal/call/lease"
)

type fakeLease struct {
	name     string
	released int
}

func (l *fakeLease) Release() { l.released++ }

func metrics() *lease.Metrics { return lease.NewMetrics(prometheus.NewRegistry()) }

func TestCallsAreServedInOrder(t *testing.T) {
	var line lease.Line[string, *fakeLease]
	var places []*lease.Place[string, *fakeLease]
	for _, call := range []string{"a", "refused", "refused", "b", "retry"} {
		places = append(places, line.Join(call, call == "retry"))
	}
	line.Refuse(func(call string) bool { return call == "refused" }, errors.New("no"))
	for turn := 1; line.Len() > 0; turn++ {
		line.Grant(&fakeLease{name: fmt.Sprint(line.First(), turn)})
	}
	got := ""
	for _, place := range places {
		l, err := place.Wait(t.Context(), new(sync.Mutex), time.Minute, metrics())
		got += fmt.Sprint(l, err, ", ")
	}
	if want := "&{a2 0} <nil>, <nil> no, <nil> no, &{b3 0} <nil>, &{retry1 0} <nil>, "; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

// lateLock lets the owner act between a call's giving up and its leaving the line.
type lateLock func()

func (l lateLock) Lock() { l() }
func (lateLock) Unlock() {}

func TestACallThatGivesUpKeepsNothing(t *testing.T) {
	for callerStays, want := range map[time.Duration]error{time.Second: context.DeadlineExceeded, time.Hour: lease.ErrTimeout} {
		for _, meanwhile := range []string{"nothing", "granted", "refused"} {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), callerStays)
				defer cancel()
				var line lease.Line[string, *fakeLease]
				place, granted := line.Join("leaver", false), &fakeLease{}
				line.Join("next", false)
				got, err := place.Wait(ctx, lateLock(func() {
					switch meanwhile {
					case "granted":
						line.Grant(granted)
					case "refused":
						line.Refuse(func(call string) bool { return call == "leaver" }, errors.New("no"))
					}
				}), time.Minute, metrics())
				if got != nil || !errors.Is(err, want) || (granted.released == 1) != (meanwhile == "granted") || line.Len() != 1 || line.First() != "next" {
					t.Errorf("with %s meanwhile: %v, %v, %d releases and %d in line", meanwhile, got, err, granted.released, line.Len())
				}
			})
		}
	}
}
