package output

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"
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
		splitter := NewSplitter(func(line []byte, _ bool) { lines.Add(line) })
		for _, part := range []string{"one ", "line\r\n", strings.Repeat("flood\n", lineBurst+99), "no end"} {
			_, _ = fmt.Fprint(splitter, part)
		}
		splitter.Flush()
		lines.Flush()
		got := log.String()
		counted := strings.HasSuffix(got, `line="" lines_dropped_before=101`+"\n")
		if !strings.Contains(got, `line="one line"`) || strings.Count(got, "flood") != lineBurst-1 || !counted {
			t.Errorf("the log starts %.100q and ends %q", got, got[len(got)-100:])
		}
	})
}

func TestAFloodIsReadAtItsRateHoweverLateThePausesEnd(t *testing.T) {
	for _, late := range []time.Duration{0, 20 * time.Millisecond} {
		synctest.Test(t, func(t *testing.T) {
			const seconds, size = 10, 1024
			lines := NewLines(slog.New(slog.DiscardHandler))
			line := make([]byte, size-lineBytes)
			began := time.Now()
			for range lineBurst + seconds*floodRate/size {
				if pause := lines.add(line); pause > 0 {
					time.Sleep(pause + late)
				}
			}
			if took := time.Since(began); took < (seconds-1)*time.Second || took > seconds*time.Second {
				t.Errorf("with pauses that end %v late, %d s of output were read in %v", late, seconds, took)
			}
		})
	}
}

func FuzzSplitterGivesTheSameLinesHoweverTheyAreWritten(f *testing.F) {
	f.Add("one\r\n\ntwo\rthree\nno end", uint16(1), uint16(1))
	f.Add("é€", uint16(MaxLine/2), uint16(4095))
	f.Add("x", uint16(MaxLine), uint16(MaxLine))
	f.Add("\x80", uint16(2*MaxLine), uint16(7))
	f.Fuzz(func(t *testing.T, unit string, count, chunk uint16) {
		text := strings.Repeat(unit[:min(len(unit), 32)], int(count)) + "\r\n"
		var got strings.Builder
		splitter := NewSplitter(func(line []byte, more bool) {
			if len(line) > MaxLine || utf8.ValidString(text) && !utf8.Valid(line) {
				t.Fatalf("a piece of %d bytes is too long, or cuts a character", len(line))
			}
			got.Write(line)
			if !more {
				got.WriteByte('\n')
			}
		})
		for part := range slices.Chunk([]byte(text), int(chunk)+1) {
			_, _ = splitter.Write(part)
		}
		splitter.Flush()
		if want := strings.ReplaceAll(text, "\r\n", "\n"); got.String() != want {
			t.Errorf("got %.100q, want %.100q", got.String(), want)
		}
	})
}
