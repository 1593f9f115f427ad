package pod

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/tenon-faas/tenon/internal/base/output"
	"github.com/tenon-faas/tenon/test/testenv"
)

func stamped(millisecond int, text string) string {
	return time.UnixMilli(1_700_000_000_000+int64(millisecond)).UTC().Format("2006-01-02T15:04:05.000000000Z07:00 ") + text
}

func transcribeTo(got *[]string, marked bool) *logParser {
	return &logParser{marked: marked, add: func(_ time.Time, stream, _ string, text []byte) bool {
		*got = append(*got, fmt.Sprintf("%s:%.12s/%d", stream, text, len(text)))
		return true
	}}
}

func atTheEnd() bool { return true }

func TestATranscriptTakesEachLineOnceWhereverAnAnswerBreaks(t *testing.T) {
	log := stamped(1, "one\n") + stamped(1, "same time\r\n") + stamped(3, "\n") + stamped(2, "earlier \t\n") +
		stamped(4, strings.Repeat("x", output.MaxLine)+"\n") + "failed to create fsnotify watcher\n" + stamped(5, stamped(9, "no end"))
	want := []string{
		"stdout:one/3", "stdout:same time/9", "stdout:/0", "stderr:earlier/7", "stdout:xxxxxxxxxxxx/16353", "stdout:xxxxxxxxxxxx/31",
		"stdout:2023-11-14T2/37",
	}
	for cut := range len(log) {
		if cut > 300 && cut < len(log)-300 {
			continue
		}
		var got []string
		first := transcribeTo(&got, true)
		if err := first.read(io.MultiReader(strings.NewReader(log[:cut]), iotest.ErrReader(io.ErrUnexpectedEOF)), atTheEnd); err == nil {
			t.Fatal("a broken answer gave no error")
		}
		second := transcribeTo(&got, true) // another controller's
		second.position = first.position
		testenv.Must(t, second.read(strings.NewReader(log[:cut]), func() bool { return false }))
		testenv.Must(t, second.read(strings.NewReader(log), atTheEnd))
		if !slices.Equal(got, want) {
			t.Fatalf("cut at %d: got %q, want %q", cut, got, want)
		}
	}
}

func TestOnlyABuiltInRuntimesMarkMeansStderr(t *testing.T) {
	var got []string
	testenv.Must(t, transcribeTo(&got, false).read(strings.NewReader(stamped(1, "a \t\n")), atTheEnd))
	if want := []string{"stdout:a \t/3"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTheLongestMarkedLineKeepsItsCall(t *testing.T) {
	want := output.Marked{
		Text: []byte(strings.Repeat("x", output.MaxMarkedLine)), RequestID: strings.Repeat(`"`, output.MaxRequestID), Stderr: true,
	}
	var got []string
	lines := &logParser{marked: true, add: func(_ time.Time, stream, requestID string, text []byte) bool {
		got = append(got, stream, requestID, string(text))
		return true
	}}
	testenv.Must(t, lines.read(strings.NewReader(stamped(1, string(want.Append(nil))+"\n")), atTheEnd))
	if !slices.Equal(got, []string{"stderr", want.RequestID, string(want.Text)}) {
		t.Errorf("got %.30q", got)
	}
}

func TestATranscriptHangsUpOnAFlood(t *testing.T) {
	answer := strings.NewReader(strings.Repeat(stamped(1, "flood\n"), 100_000))
	lines := &logParser{add: func(time.Time, string, string, []byte) bool { return false }}
	if err := lines.read(answer, atTheEnd); !errors.Is(err, errFlood) || answer.Size()-int64(answer.Len()) > maxDropped {
		t.Errorf("got %v, with %d of %d bytes unread", err, answer.Len(), answer.Size())
	}
}

func FuzzTranscript(f *testing.F) {
	f.Add(stamped(2, "a\n") + stamped(1, "b \t\n") + "junk\n" + stamped(1, ""))
	f.Fuzz(func(t *testing.T, log string) {
		var times []time.Time
		lines := &logParser{marked: true, add: func(at time.Time, _, _ string, _ []byte) bool {
			if len(times) > 0 && !at.After(times[len(times)-1]) {
				t.Fatalf("%v follows %v", at, times)
			}
			times = append(times, at)
			return true
		}}
		testenv.Must(t, lines.read(strings.NewReader(log), atTheEnd))
		taken := len(times)
		testenv.Must(t, lines.read(strings.NewReader(log), atTheEnd))
		if len(times) != taken {
			t.Errorf("a second reading took %d more lines", len(times)-taken)
		}
	})
}
