package timer

import (
	"time"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
)

// A tick that was never announced as a trigger's nextRun, such as a tick from before its tenant resumed, is still
// called if it is late by at most a tenth of the time to the next tick. That allowance is clamped to these bounds.
const minLate, maxLate = time.Second, 5 * time.Minute

// due returns the tick to call now, or the zero time, and the next tick to call. It skips ticks
// that come less than shortest after a run.
func due(schedule fissionv1.Schedule, shortest time.Duration, last, now time.Time) (tick, next time.Time) {
	last = schedule.RestsUntil(last, shortest)
	if from := now.Add(-maxLate - time.Second); last.Before(from) {
		last = from
	}
	for next = schedule.After(last); !next.IsZero() && !next.After(now); next = schedule.After(next) {
		tick = next
	}
	if now.Sub(tick) > min(max(next.Sub(tick)/10, minLate), maxLate) {
		return time.Time{}, next
	}
	return tick, schedule.After(schedule.RestsUntil(tick, shortest))
}

// dueAnnounced is like due, for a trigger whose status has announced its next run. An announced run is called however
// late it is. If further ticks have passed since, one call for the latest tick replaces them all.
func dueAnnounced(
	schedule fissionv1.Schedule, shortest time.Duration, last, announced, now time.Time,
) (tick, next time.Time) {
	from := schedule.RestsUntil(last, shortest)
	if before := announced.Add(-time.Nanosecond); from.Before(before) {
		from = before
	}
	// The search window doubles, so that a long outage of a fast schedule takes few steps.
	for window := time.Second; from.Before(now); window *= 2 {
		start := now.Add(-window)
		whole := !start.After(from)
		if whole {
			start = from
		}
		for at := schedule.After(start); !at.IsZero() && !at.After(now); at = schedule.After(at) {
			tick = at
		}
		if !tick.IsZero() {
			_, next = due(schedule, shortest, tick, now)
			return tick, next
		}
		if whole {
			break
		}
	}
	return due(schedule, shortest, last, now)
}
