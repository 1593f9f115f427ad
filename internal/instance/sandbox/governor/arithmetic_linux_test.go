package governor

import (
	"bytes"
	"testing"
	"time"

	"github.com/tenon-faas/tenon/test/testenv"
)

const ms = time.Millisecond

func TestBudget(t *testing.T) {
	var b budget
	now := time.Now()
	for _, step := range []struct {
		what        string
		after, used time.Duration
		millicores  int64
		left, wait  time.Duration
	}{
		{"no cap", time.Second, time.Second, 0, unlimited, 0},
		{"what came before the cap is free", time.Second, time.Second, 250, 50 * ms, 0},
		{"a short call", 20 * ms, 20 * ms, 250, 35 * ms, 0},
		{"savings are bounded", 1000 * time.Hour, 0, 250, 50 * ms, 0},
		{"overdrawn", 100 * ms, 100 * ms, 250, 0, 150 * ms},
		{"after the wait", 150 * ms, 0, 250, 12500 * time.Microsecond, 0},
	} {
		now = now.Add(step.after)
		left, wait := b.spend(step.used, step.millicores, now)
		testenv.Equal(t, step.what, []time.Duration{left, wait}, []time.Duration{step.left, step.wait})
	}
}

func TestFairLevel(t *testing.T) {
	for name, tt := range map[string]struct {
		demands        []int64
		capacity, want int64
	}{
		"one alone":             {[]int64{4000}, 2000, 0},
		"room for all":          {[]int64{500, 1200}, 2000, 0},
		"a heavy and a light":   {[]int64{4000, 200}, 2000, 1800},
		"two heavy and a light": {[]int64{4000, 200, 1000}, 2000, 900},
		"Tenon takes all":       {[]int64{100, 100}, -5, minShare},
	} {
		testenv.Equal(t, name, fairLevel(tt.demands, tt.capacity), tt.want)
	}
}

func TestClockMeterCountsAChildOnce(t *testing.T) {
	parent, child, later := processID{"2", 1}, processID{"3", 1}, processID{"3", 9}
	var m clockMeter
	for _, step := range []struct {
		what string
		now  map[processID]times
		want time.Duration
	}{
		{"both run", map[processID]times{parent: {own: 10 * ms}, child: {own: 30 * ms}}, 40 * ms},
		{"the child is gone, and not yet in its parent's count", map[processID]times{parent: {own: 10 * ms}}, 40 * ms},
		{"now it is, with what it used last", map[processID]times{parent: {10 * ms, 50 * ms}}, 60 * ms},
		{"its pid is used again", map[processID]times{parent: {10 * ms, 50 * ms}, later: {own: 5 * ms}}, 65 * ms},
		{"all are gone", nil, 65 * ms},
	} {
		m.add(step.now)
		testenv.Equal(t, step.what, m.total, step.want)
	}
}

// A program chooses its own name, which /proc shows among the numbers.
func FuzzParseStat(f *testing.F) {
	f.Add("python3")
	f.Add(") R 1 1 1\n(")
	f.Fuzz(func(t *testing.T, name string) {
		parseStat([]byte(name))
		started, used, ok := parseStat([]byte("7 (" + name + ") S 1 7 7 0 -1 0 0 0 0 0 1 2 30 40 20 0 1 0 99 0 0\n"))
		if !ok || started != 99 || used != (times{30 * ms, 700 * ms}) {
			t.Errorf("got %v, %v, %v", started, used, ok)
		}
	})
}

// A program chooses the names of the files that it maps. The kernel escapes line breaks in them.
func FuzzMappedFrom(f *testing.F) {
	f.Add([]byte("Pss: 900 kB"))
	f.Fuzz(func(t *testing.T, name []byte) {
		mappedFrom(bytes.NewReader(name), "00:2a")
		sumSizes(name, "Pss:")
		name = bytes.ReplaceAll(name[:min(len(name), 4096)], []byte("\n"), []byte(`\012`))
		smaps := "1-2 rw-s 0 00:2a 5 /tmp/" + string(name) + "\nPss: 12 kB\nAnonymous: 4 kB\n" +
			"2-3 r--p 0 08:01 6 /usr/lib\nPss: 100 kB\nAnonymous: 0 kB\n"
		testenv.Equal(t, "bytes", mappedFrom(bytes.NewReader([]byte(smaps)), "00:2a"), 8<<10)
	})
}
