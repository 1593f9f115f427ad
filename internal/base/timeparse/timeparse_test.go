package timeparse

import (
	"testing"
	"time"
)

func TestParse(t *testing.T) {
	now := time.Date(2026, 3, 15, 12, 0, 0, 0, time.UTC)
	for text, want := range map[string]string{
		"now": "2026-03-15T12:00:00Z", "0s": "2026-03-15T12:00:00Z", "90m": "2026-03-15T10:30:00Z", " 7d ": "2026-03-08T12:00:00Z",
		"2026-03": "2026-03-01T00:00:00Z", "2026-03-02": "2026-03-02T00:00:00Z", "2026-03-02 09:30": "2026-03-02T09:30:00Z",
		"2026-03-02t09:30:00.25z": "2026-03-02T09:30:00.25Z", "2026-03-02T09:30:00 01:00": "2026-03-02T08:30:00Z",
		"": "", "yesterday": "", "-1h": "", "-1d": "", "1.5d": "", "99999d": "", "2026-13": "",
	} {
		got := ""
		if at, ok := Parse(text, now); ok {
			got = at.UTC().Format(time.RFC3339Nano)
		}
		if got != want {
			t.Errorf("%q is %q, want %q", text, got, want)
		}
	}
}
