package v1

import (
	"time"

	"github.com/robfig/cron/v3"
)

// wallClock finds the ticks of a cron expression in a zone whose offset may change.
//
// The cron library would skip a time that the clocks skip, and repeat a time that they repeat. So
// the library is asked only for wall-clock readings, which are written as times in UTC, and this
// type decides at which instant each reading occurs.
type wallClock struct {
	fields cron.SpecSchedule
	zone   *time.Location
}

func newWallClock(fields cron.SpecSchedule, zone *time.Location) wallClock {
	fields.Location = time.UTC
	return wallClock{fields, zone}
}

// after returns the first tick after t, or the zero time. It walks through the periods in which
// the offset is constant.
func (c wallClock) after(t time.Time) time.Time {
	for at, from := t, t; ; {
		offset := c.offset(at)
		start, end := at.In(c.zone).ZoneBounds()
		if !end.IsZero() && !end.After(at) { // ZoneBounds returns this on the last day of a leap year
			end = at.Add(day).Truncate(time.Second)
		}
		reading := c.fields.Next(from.UTC().Add(offset))
		if !start.IsZero() {
			repeatedUntil := start.UTC().Add(c.offset(start.Add(-time.Second)))
			for !reading.IsZero() && reading.Before(repeatedUntil) && !c.hourly(reading) {
				reading = c.fields.Next(reading)
			}
		}
		if reading.IsZero() {
			return reading
		}
		if tick := reading.Add(-offset); end.IsZero() || tick.Before(end) {
			return tick
		}
		if tick := c.skipped(reading, end, t); !tick.IsZero() {
			return tick
		}
		at = end
		from = end.Add(-time.Second)
	}
}

// skipped returns the tick after t that replaces the readings, from reading on, that the clocks
// skip at the instant jump. That tick is the jump itself or, if the date changes with the jump,
// the second before. It is zero if no reading needs replacing.
func (c wallClock) skipped(reading, jump, t time.Time) time.Time {
	before := jump.Add(-time.Second)
	resumed := jump.UTC().Add(c.offset(jump))
	for ; !reading.IsZero() && reading.Before(resumed); reading = c.fields.Next(reading) {
		switch {
		case c.hourly(reading):
		case reading.YearDay() == resumed.YearDay():
			return jump
		case reading.YearDay() == before.In(c.zone).YearDay() && before.After(t):
			return before
		}
	}
	return time.Time{}
}

// hourly reports whether the schedule also includes the hours before and after a reading's hour. Such ticks follow
// elapsed time: none is replaced when the clocks go forward, and none is left out when they go back.
func (c wallClock) hourly(reading time.Time) bool {
	has := func(hour int) bool { return c.fields.Hour&(1<<(hour%24)) != 0 }
	return has(reading.Hour()+23) && has(reading.Hour()+1)
}

func (c wallClock) offset(at time.Time) time.Duration {
	_, seconds := at.In(c.zone).Zone()
	return time.Duration(seconds) * time.Second
}
