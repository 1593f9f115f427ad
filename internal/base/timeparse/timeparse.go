// Package timeparse reads the times that people type into a query.
package timeparse

import (
	"strconv"
	"strings"
	"time"
)

// Forms says what to write. It is the end of the error message for a text that Parse does not accept.
const Forms = "write a month (2026-03), a date (2026-03-01), a time (2026-03-01T09:30:00Z) or a while ago (90m, 7d)"

// Parse reads one of the [Forms], or "now". A time with no zone is in UTC.
func Parse(text string, now time.Time) (_ time.Time, ok bool) {
	text = strings.TrimSpace(text)
	if strings.EqualFold(text, "now") {
		return now, true
	}
	if days, ok := strings.CutSuffix(text, "d"); ok {
		n, err := strconv.ParseUint(days, 10, 16)
		return now.Add(-time.Duration(n) * 24 * time.Hour), err == nil
	}
	if ago, err := time.ParseDuration(text); err == nil {
		return now.Add(-ago), ago >= 0
	}
	text = strings.ToUpper(text)
	if len(text) > len(time.DateOnly) && text[len(time.DateOnly)] == ' ' {
		text = strings.Replace(text, " ", "T", 1)
	}
	text = strings.Replace(text, " ", "+", 1) // the + of an offset becomes a space in a URL's query
	layouts := []string{
		time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly, "2006-01",
	}
	for _, layout := range layouts {
		if t, err := time.Parse(layout, text); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}
