package v1

import (
	"math/bits"
	"time"

	"github.com/robfig/cron/v3"
)

// TooFrequent is the condition's reason for a TimeTrigger that runs, but less often than it asks.
const TooFrequent = "TooFrequent"

const (
	day = 24 * time.Hour
	// calendarDays is the number of days after which dates and weekdays repeat.
	calendarDays = 28*365 + 7
	// anyValue is the parser's mark on a field that is * or ?.
	anyValue = 1 << 63
)

// GapBelow reports whether any two ticks are less than limit apart on the wall clock, and if so
// returns the shortest gap.
func (s Schedule) GapBelow(limit time.Duration) (gap time.Duration, below bool) {
	fields, ok := s.parsed.(*cron.SpecSchedule)
	if !ok {
		gap = s.parsed.(cron.ConstantDelaySchedule).Delay
		return gap, gap < limit
	}
	// span is the time from the first to the last tick within one value of the next larger field.
	var span time.Duration
	gap = limit
	for _, field := range []struct {
		values uint64
		unit   time.Duration
	}{{fields.Second, time.Second}, {fields.Minute, time.Minute}, {fields.Hour, time.Hour}} {
		values := field.values &^ anyValue
		first := bits.TrailingZeros64(values)
		last := first
		for values &= values - 1; values != 0; values &= values - 1 {
			next := bits.TrailingZeros64(values)
			gap = min(gap, time.Duration(next-last)*field.unit-span)
			last = next
		}
		span += time.Duration(last-first) * field.unit
	}
	var last time.Time
	date := time.Date(2001, 1, 1, 0, 0, 0, 0, time.UTC)
	for i := 0; i < calendarDays+366 && day-span < gap; i++ {
		if hasTicks(fields, date) {
			gap = min(gap, date.Sub(last)-span)
			last = date
		}
		date = date.Add(day)
	}
	return gap, gap < limit
}

// hasTicks reports whether a schedule has ticks on a date. As in cron, a day of the month and a
// weekday are alternatives unless one of them is a wildcard.
func hasTicks(fields *cron.SpecSchedule, date time.Time) bool {
	_, month, dayOfMonth := date.Date()
	byDate := fields.Dom&(1<<dayOfMonth) != 0
	byWeekday := fields.Dow&(1<<date.Weekday()) != 0
	both := (fields.Dom|fields.Dow)&anyValue != 0
	return fields.Month&(1<<month) != 0 && (byDate && byWeekday || !both && (byDate || byWeekday))
}

// RestsUntil returns the last moment at which a tick would be too soon after a run. The hour that
// summer time skips counts as having passed, so that a daily tick is not lost.
func (s Schedule) RestsUntil(run time.Time, shortest time.Duration) time.Time {
	if run.IsZero() || shortest == 0 {
		return run
	}
	end := run.Add(shortest)
	// Look one second back, because a run at the very moment of the change replaces an earlier tick.
	_, before := run.Add(-time.Second).In(s.Zone).Zone()
	_, after := end.In(s.Zone).Zone()
	if _, byClock := s.parsed.(*cron.SpecSchedule); byClock {
		if skipped := time.Duration(after-before) * time.Second; skipped > 0 && skipped < shortest {
			end = end.Add(-skipped)
		}
	}
	return end.Add(-time.Nanosecond)
}
