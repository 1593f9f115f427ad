package timer

import (
	"fmt"
	"testing"
	"time"
	_ "time/tzdata"

	"pgregory.net/rapid"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/test/testenv"
)

const day = 24 * time.Hour

// zones change their offset at 02:00, at midnight from either side, by half an hour, by two hours, and not at all.
var zones = []string{
	"Europe/Paris", "Europe/Dublin", "America/New_York", "America/Santiago", "America/Havana", "America/Nuuk",
	"America/St_Johns", "Africa/Cairo", "Africa/Casablanca", "Asia/Beirut", "Asia/Kolkata", "Atlantic/Azores",
	"Australia/Lord_Howe", "Pacific/Chatham", "Antarctica/Troll", "UTC",
}

// nearAJump draws a zone, and a time two days before its offset may change.
func nearAJump(t *rapid.T) (*time.Location, time.Time) {
	zone, err := time.LoadLocation(rapid.SampledFrom(zones).Draw(t, "zone"))
	if err != nil {
		t.Fatal(err)
	}
	now := at("2027-01-01T00:00:00Z").Add(time.Duration(rapid.IntRange(0, 20*365).Draw(t, "day")) * day)
	if _, end := now.In(zone).ZoneBounds(); !end.IsZero() {
		now = end
	}
	return zone, now.Add(-2 * day)
}

func mustSchedule(t *rapid.T, cron string, since time.Time) fissionv1.Schedule {
	schedule, err := scheduleOf(cron, since)
	if err != nil {
		t.Fatal(err)
	}
	return schedule
}

func TestTicksAroundAJumpOfTheClocks(t *testing.T) {
	for _, tt := range []struct{ cron, from, want string }{
		{"Europe/Paris 30 2 * * *", "2027-03-27T00:00:00Z", "27 02:30:00+01, 28 03:00:00+02, 29 02:30:00+02, "},
		{"Europe/Paris 30 2 * * *", "2027-10-30T00:00:00Z", "30 02:30:00+02, 31 02:30:00+02, 01 02:30:00+01, "},
		{"Europe/Paris 0,30 2 * * *", "2027-10-30T12:00:00Z", "31 02:00:00+02, 31 02:30:00+02, 01 02:00:00+01, "},
		{"Europe/Paris 30 * * * *", "2027-03-28T00:00:00Z", "28 01:30:00+01, 28 03:30:00+02, 28 04:30:00+02, "},
		{"Europe/Paris 30 0-6 * * *", "2027-10-31T00:00:00Z", "31 02:30:00+02, 31 02:30:00+01, 31 03:30:00+01, "},
		{"America/Nuuk 30 23 * * *", "2027-03-26T12:00:00Z", "26 23:30:00-02, 27 22:59:59-02, 28 23:30:00-01, "},
		{"Europe/Paris 0 12 * * *", "2040-12-30T00:00:00Z", "30 12:00:00+01, 31 12:00:00+01, 01 12:00:00+01, "},
		{"Pacific/Apia 0 12 * * *", "2011-12-29T12:00:00Z", "29 12:00:00-10, 31 12:00:00+14, 01 12:00:00+14, "},
	} {
		tick, got := at(tt.from), ""
		schedule, err := scheduleOf("CRON_TZ="+tt.cron, tick)
		testenv.Must(t, err)
		for range 3 {
			tick = schedule.After(tick)
			got += tick.Format("02 15:04:05-07, ")
		}
		if got != tt.want {
			t.Errorf("%s from %s: got %s, want %s", tt.cron, tt.from, got, tt.want)
		}
	}
}

func TestADailyScheduleRunsOnceOnEachDayInAnyZone(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		zone, since := nearAJump(t)
		minute := rapid.IntRange(0, 59).Draw(t, "minute")
		shortest := rapid.SampledFrom([]time.Duration{0, time.Minute, day}).Draw(t, "shortest")
		// Every zone changes its offset between 22:00 and 04:00. One other hour stands for the rest of the day.
		for _, hour := range []int{22, 23, 0, 1, 2, 3, 4, rapid.IntRange(5, 21).Draw(t, "hour")} {
			schedule := mustSchedule(t, fmt.Sprintf("CRON_TZ=%s %d %d * * *", zone, minute, hour), since)
			last := schedule.After(since)
			for range 4 {
				_, next := due(schedule, shortest, last, last)
				year, month, date := last.Date()
				want := time.Date(year, month, date+1, hour, minute, 0, 0, time.UTC)
				if next.Format(time.DateOnly) != want.Format(time.DateOnly) {
					t.Fatalf("%02d:%02d: after %s comes %s", hour, minute, last, next)
				}
				exists := time.Date(year, month, date+1, hour, minute, 0, 0, zone).Format("15:04") == want.Format("15:04")
				if exists && next.Format(time.TimeOnly) != want.Format(time.TimeOnly) {
					t.Fatalf("%02d:%02d comes at %s", hour, minute, next)
				}
				// A controller that starts at any time between the two finds the same tick.
				for now := last; now.Before(next); now = now.Add(47 * time.Minute) {
					if got := schedule.After(now); !got.Equal(next) {
						t.Fatalf("after %s comes %s, but after %s comes %s", last, next, now, got)
					}
				}
				last = next
			}
		}
	})
}

func TestSchedulesOfAnHourOrLessGoByElapsedTime(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		zone, since := nearAJump(t)
		minutes := rapid.SampledFrom([]int{5, 15, 30, 60}).Draw(t, "minutes")
		if zone.String() == "Australia/Lord_Howe" { // no full hour is an hour after the last when clocks move by half
			minutes = min(minutes, 30)
		}
		schedule := mustSchedule(t, fmt.Sprintf("CRON_TZ=%s */%d * * * *", zone, minutes), since)
		for tick := schedule.After(since); tick.Sub(since) < 3*day; {
			next := schedule.After(tick)
			if next.Sub(tick) != time.Duration(minutes)*time.Minute {
				t.Fatalf("after %s comes %s", tick, next)
			}
			tick = next
		}
	})
}

func TestAnAnnouncedTickIsCalledHoweverLate(t *testing.T) {
	const start = "2026-03-28T01:00:00Z"
	for _, tt := range []struct{ name, cron, now, tick, next string }{
		{"not yet", "* * * * *", "2026-03-28T00:59:59Z", "", start},
		{"after a handover", "* * * * *", "2026-03-28T01:00:25Z", start, "2026-03-28T01:01:00Z"},
		{"after an outage", "0 1 * * *", "2026-03-28T19:00:00Z", start, "2026-03-29T01:00:00Z"},
		{"the latest of many", "* * * * * *", "2027-03-28T01:00:07Z", "2027-03-28T01:00:07Z", "2027-03-28T01:00:08Z"},
		{"the latest of a few", "0 1 * * *", "2026-04-02T00:00:00Z", "2026-04-01T01:00:00Z", "2026-04-02T01:00:00Z"},
	} {
		schedule, err := scheduleOf("TZ=UTC "+tt.cron, at("2026-03-28T00:59:30Z"))
		testenv.Must(t, err)
		tick, next := dueAnnounced(schedule, 0, time.Time{}, at(start), at(tt.now))
		if !tick.Equal(at(tt.tick)) || !next.Equal(at(tt.next)) {
			t.Errorf("%s: got %s and then %s, want %q and %q", tt.name, tick, next, tt.tick, tt.next)
		}
		if again, _ := dueAnnounced(schedule, 0, tick, next, at(tt.now)); !again.IsZero() {
			t.Errorf("%s: %s is due as well", tt.name, again)
		}
	}
}
