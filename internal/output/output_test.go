package output

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
)

func TestTailKeepsTheEnd(t *testing.T) {
	tail := NewTail(5)
	_, _ = fmt.Fprint(tail, "first é")
	_, _ = fmt.Fprint(tail, "last")
	if got, want := tail.String(), "[…] ?last"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestLinesAreJoinedAndAFloodIsCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		lines := NewLines(slog.New(slog.NewTextHandler(&log, nil)))
		for _, part := range []string{"one ", "line\r\n", strings.Repeat("flood\n", lineBurst+99), "no end"} {
			_, _ = fmt.Fprint(lines, part)
		}
		lines.Flush()
		got := log.String()
		if !strings.Contains(got, `line="one line"`) || strings.Count(got, "flood") != lineBurst-1 || !strings.HasSuffix(got, `line="no end" lines_dropped_before=100`+"\n") {
			t.Errorf("the log starts %.100q and ends %q", got, got[len(got)-100:])
		}
	})
}
