package v1

import (
	"math/bits"
	"time"

	"github.com/robfig/cron/v3"
)

// TooFrequent is the reason of a TimeTrigger that runs, but less often than it asks.
const TooFrequent = "TooFrequent"

const (
	day = 24 * time.Hour
	// calendarDays is after how many the dates and weekdays repeat.
	calendarDays = 28*365 + 7
	// anyValue is the parser's mark on a field that is * or ?.
	anyValue = 1 << 63
)

// GapBelow returns the least time between two ticks, by the clock on the wall, if that is below limit.
func (s Schedule) GapBelow(limit time.Duration) (gap time.Duration, below bool) {
	fields, ok := s.parsed.(*cron.SpecSchedule)
	if !ok {
		gap = s.parsed.(cron.ConstantDelaySchedule).Delay
		return gap, gap < limit
	}
	// span is from the first to the last tick within one value of the next larger field.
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
			gap, last = min(gap, time.Duration(next-last)*field.unit-span), next
		}
		span += time.Duration(last-first) * field.unit
	}
	var last time.Time
	for i, date := 0, time.Date(2001, 1, 1, 0, 0, 0, 0, time.UTC); i < calendarDays+366 && day-span < gap; i, date = i+1, date.Add(day) {
		if hasTicks(fields, date) {
			gap, last = min(gap, date.Sub(last)-span), date
		}
	}
	return gap, gap < limit
}

func hasTicks(fields *cron.SpecSchedule, date time.Time) bool {
	_, month, dayOfMonth := date.Date()
	byDate, byWeekday := fields.Dom&(1<<dayOfMonth) != 0, fields.Dow&(1<<date.Weekday()) != 0
	both := (fields.Dom|fields.Dow)&anyValue != 0
	return fields.Month&(1<<month) != 0 && (byDate && byWeekday || !both && (byDate || byWeekday))
}

// RestsUntil returns the last moment at which a tick would be too soon after a run. The
// hour that summer time skips counts as having passed, so that a daily tick is not lost.
func (s Schedule) RestsUntil(run time.Time, shortest time.Duration) time.Time {
	if run.IsZero() || shortest == 0 {
		return run
	}
	end := run.Add(shortest)
	_, before := run.Add(-time.Second).In(s.Zone).Zone() // a run at the jump itself stands for an earlier tick
	_, after := end.In(s.Zone).Zone()
	if _, byClock := s.parsed.(*cron.SpecSchedule); byClock {
		if skipped := time.Duration(after-before) * time.Second; skipped > 0 && skipped < shortest {
			end = end.Add(-skipped)
		}
	}
	return end.Add(-time.Nanosecond)
}
