package timer

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/testenv"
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
		{"summer time begins", "CRON_TZ=Europe/Paris 0 9 * * *", "", "2026-03-28T08:00:00Z", "2026-03-28T08:00:00Z", "2026-03-29T07:00:00Z"},
		{"@every keeps its first phase", "@every 10s", "2026-03-27T12:25:13Z", "2026-03-27T18:00:07Z", "", "2026-03-27T18:00:13Z"},
		{"only the last of many", "@every 1s", "2026-03-27T12:25:04Z", "2026-03-27T12:25:30.5Z", "2026-03-27T12:25:30Z", "2026-03-27T12:25:31Z"},
	} {
		schedule, err := scheduleOf(tt.cron, at(created))
		testenv.Must(t, err)
		if tick, next := due(schedule, at(tt.last), at(tt.now)); !tick.Equal(at(tt.tick)) || !next.Equal(at(tt.next)) {
			t.Errorf("%s: got %s and then %s, want %q and %q", tt.name, tick, next, tt.tick, tt.next)
		}
	}
}

// Whoever looks knows only the last tick, as a controller that has just started does.
func TestNoTickComesTwiceOrOutOfPhase(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		period := time.Duration(rapid.IntRange(1, 600).Draw(t, "period")) * time.Second
		now := at("2026-03-27T12:25:03Z")
		schedule, _ := scheduleOf("@every "+period.String(), now)
		var last, announced time.Time
		for range 50 {
			punctual := !announced.IsZero() && rapid.Bool().Draw(t, "punctual")
			if now = now.Add(time.Duration(rapid.Int64Range(0, int64(3*period)).Draw(t, "away"))); punctual {
				now = announced
			}
			tick, next := due(schedule, last, now)
			if punctual && !tick.Equal(announced) || !next.After(now) {
				t.Fatalf("at %s, which was announced as %s, got %s and then %s", now, announced, tick, next)
			}
			if announced = next; tick.IsZero() {
				continue
			}
			if !tick.After(last) || tick.After(now) || tick.Sub(schedule.Since)%period != 0 {
				t.Fatalf("at %s, after %s, got %s", now, last, tick)
			}
			last = tick
		}
	})
}

func FuzzSchedule(f *testing.F) {
	for _, cron := range []string{"0 1 * * *", "CRON_TZ=Asia/Tokyo */5 * * * * ?", "@every 1m30s", "TZ=", "TZ= ", "0 0 30 2 *"} {
		f.Add(cron)
	}
	now := at("2026-03-27T12:25:03Z")
	f.Fuzz(func(t *testing.T, cron string) {
		if schedule, err := scheduleOf(cron, now); err == nil {
			if _, next := due(schedule, time.Time{}, now); !next.After(now) {
				t.Errorf("%q is next due at %s", cron, next)
			}
		}
	})
}
