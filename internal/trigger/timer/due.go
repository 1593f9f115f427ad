package timer

import (
	"time"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
)

// A tick that was never announced as a trigger's nextRun, such as one from before its tenant resumed, is
// still called when it is late by a tenth of the time to the next one, within these bounds.
const minLate, maxLate = time.Second, 5 * time.Minute

// due returns the tick to call now, or the zero time, and the next one to call. It passes
// over those that come sooner than shortest after a run.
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

// owed is due for a trigger that has announced its next run. That is called however late it is. If more ticks
// have passed since, the latest stands for them all.
func owed(schedule fissionv1.Schedule, shortest time.Duration, last, announced, now time.Time) (tick, next time.Time) {
	from := schedule.RestsUntil(last, shortest)
	if before := announced.Add(-time.Nanosecond); from.Before(before) {
		from = before
	}
	// The window doubles, so that a long outage of a fast schedule costs few steps.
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
