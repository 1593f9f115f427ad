package timer

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestMain(m *testing.M) {
	testenv.SeedProperties()
	m.Run()
}

func at(text string) time.Time {
	t, _ := time.Parse(time.RFC3339, text)
	return t
}

func scheduleOf(cron string, created time.Time) (fissionv1.Schedule, error) {
	trigger := fissionv1.TimeTrigger{ObjectMeta: metav1.ObjectMeta{Generation: 1, CreationTimestamp: metav1.NewTime(created)}}
	trigger.Spec.Cron = cron
	return trigger.Schedule(created)
}

func TestWhatIsDue(t *testing.T) {
	const daily, created = "CRON_TZ=UTC 0 1 * * *", "2026-03-27T12:25:03Z"
	for _, tt := range []struct{ name, cron, last, now, tick, next string }{
		{"a new one waits for its hour", daily, "", created, "", "2026-03-28T01:00:00Z"},
		{"on time", daily, "", "2026-03-28T01:00:00Z", "2026-03-28T01:00:00Z", "2026-03-29T01:00:00Z"},
		{"late by a handover", daily, "", "2026-03-28T01:04:00Z", "2026-03-28T01:00:00Z", "2026-03-29T01:00:00Z"},
		{"already called", daily, "2026-03-28T01:00:00Z", "2026-03-28T01:00:02Z", "", "2026-03-29T01:00:00Z"},
		{"a clock that was set back", daily, "2026-03-28T01:00:00Z", "2026-03-28T00:59:00Z", "", "2026-03-29T01:00:00Z"},
		{"missed by an outage", daily, "", "2026-03-28T01:06:00Z", "", "2026-03-29T01:00:00Z"},
		{"seconds come first", "TZ=UTC 30 0 1 * * *", "", created, "", "2026-03-28T01:00:30Z"},
		{
			"summer time begins", "CRON_TZ=Europe/Paris 0 9 * * *", "", "2026-03-28T08:00:00Z", "2026-03-28T08:00:00Z",
			"2026-03-29T07:00:00Z",
		},
		{"@every keeps its first phase", "@every 10s", "2026-03-27T12:25:13Z", "2026-03-27T18:00:07Z", "", "2026-03-27T18:00:13Z"},
		{
			"only the last of many", "@every 1s", "2026-03-27T12:25:04Z", "2026-03-27T12:25:30.5Z", "2026-03-27T12:25:30Z",
			"2026-03-27T12:25:31Z",
		},
	} {
		schedule, err := scheduleOf(tt.cron, at(created))
		testenv.Must(t, err)
		if tick, next := due(schedule, 0, at(tt.last), at(tt.now)); !tick.Equal(at(tt.tick)) || !next.Equal(at(tt.next)) {
			t.Errorf("%s: got %s and then %s, want %q and %q", tt.name, tick, next, tt.tick, tt.next)
		}
	}
}

// Each step knows only the last tick, like a controller that has just started.
func TestNoTickComesTwiceOrOutOfPhase(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		period := time.Duration(rapid.IntRange(1, 600).Draw(t, "period")) * time.Second
		now := at("2026-03-27T12:25:03Z")
		schedule, _ := scheduleOf("@every "+period.String(), now)
		var last, announced time.Time
		for range 50 {
			punctual := !announced.IsZero() && rapid.Bool().Draw(t, "punctual")
			now = now.Add(time.Duration(rapid.Int64Range(0, int64(3*period)).Draw(t, "away")))
			if punctual {
				now = announced
			}
			tick, next := due(schedule, 0, last, now)
			if punctual && !tick.Equal(announced) || !next.After(now) {
				t.Fatalf("at %s, which was announced as %s, got %s and then %s", now, announced, tick, next)
			}
			announced = next
			if tick.IsZero() {
				continue
			}
			if !tick.After(last) || tick.After(now) || tick.Sub(schedule.Since)%period != 0 {
				t.Fatalf("at %s, after %s, got %s", now, last, tick)
			}
			last = tick
		}
	})
}

func TestTheShortestGapOfAnUnevenSchedule(t *testing.T) {
	const year = 366 * 24 * time.Hour
	for cron, want := range map[string]time.Duration{
		"@every 90s":                  90 * time.Second,
		"@hourly":                     time.Hour,
		"*/7 * * * *":                 4 * time.Minute,
		"0,1 9 1 1 *":                 time.Minute,
		"0 0,23 * * *":                time.Hour,
		"0 0,23 * * 1":                23 * time.Hour,
		"10,55 0,59 * * * *":          15 * time.Second,
		"CRON_TZ=Europe/Paris @daily": 24 * time.Hour,
		"@monthly":                    28 * 24 * time.Hour,
		"0 0 1,31 1,12 *":             24 * time.Hour,
		"0 0 13 * 5":                  24 * time.Hour,
		"@yearly":                     365 * 24 * time.Hour,
	} {
		schedule, err := scheduleOf(cron, at("2026-03-27T12:25:03Z"))
		testenv.Must(t, err)
		if gap, below := schedule.GapBelow(year); gap != want || !below {
			t.Errorf("%s: got %s, want %s", cron, gap, want)
		}
		if _, below := schedule.GapBelow(want); below {
			t.Errorf("%s is refused by a limit of %s", cron, want)
		}
	}
}

func TestNoRunsAreCloserThanThePlanAllows(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		field := func(name string, most int) string {
			values := rapid.SliceOfN(rapid.IntRange(0, most), 1, 3).Draw(t, name)
			return strings.ReplaceAll(strings.Trim(fmt.Sprint(values), "[]"), " ", ",")
		}
		now := at("2026-03-27T12:25:03Z")
		schedule, _ := scheduleOf(fmt.Sprintf("TZ=UTC %s %s %s * * %s", field("s", 59), field("m", 59), field("h", 23),
			field("weekday", 6)), now)
		shortest, least := time.Duration(rapid.IntRange(1, 200_000).Draw(t, "shortest"))*time.Second, time.Duration(math.MaxInt64)
		for tick, next := schedule.After(now), now; tick.Sub(now) < 16*24*time.Hour; tick = next {
			next = schedule.After(tick)
			least = min(least, next.Sub(tick))
		}
		if gap, below := schedule.GapBelow(shortest); below != (least < shortest) || below && gap != least {
			t.Fatalf("got %s and %t, and the ticks are %s apart", gap, below, least)
		}
		last := schedule.After(now)
		for range 20 {
			_, next := due(schedule, shortest, last, last)
			early, _ := due(schedule, shortest, last, schedule.After(last))
			if next.Sub(last) < shortest || !early.IsZero() && !early.Equal(next) {
				t.Fatalf("after %s come %s and %s", last, early, next)
			}
			last, _ = due(schedule, shortest, last, next)
			if !last.Equal(next) {
				t.Fatalf("%s was announced, and %s called", next, last)
			}
		}
	})
}

func TestADailyRunOutlastsTheStartOfSummerTime(t *testing.T) {
	schedule, _ := scheduleOf("CRON_TZ=Europe/Paris 0 9 * * *", at("2026-03-27T12:25:03Z"))
	if tick, _ := due(schedule, 24*time.Hour, at("2026-03-28T08:00:00Z"), at("2026-03-29T07:00:00Z")); tick.IsZero() {
		t.Error("the tick after 23 hours was dropped")
	}
}

func FuzzSchedule(f *testing.F) {
	for _, cron := range []string{"0 1 * * *", "CRON_TZ=Asia/Tokyo */5 * * * * ?", "@every 1m30s", "TZ=", "TZ= ", "0 0 30 2 *"} {
		f.Add(cron)
	}
	now := at("2026-03-27T12:25:03Z")
	f.Fuzz(func(t *testing.T, cron string) {
		if schedule, err := scheduleOf(cron, now); err == nil {
			if gap, _ := schedule.GapBelow(time.Hour); gap < time.Second {
				t.Errorf("%q has ticks %s apart", cron, gap)
			}
			if _, next := due(schedule, 0, time.Time{}, now); !next.After(now) {
				t.Errorf("%q is next due at %s", cron, next)
			}
		}
	})
}
