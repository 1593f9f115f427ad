package output

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/tenon-faas/tenon/test/testenv"
)

func printedBy(id, text string) string {
	return markStart + id + string(markText) + text + markStart + string(markText)
}

// demux writes a stream in parts of a size, and returns its lines as id|text, and the stream without marks.
func demux(stream string, size, limit int) (lines []string, plain string) {
	var text strings.Builder
	d := NewDemux(limit, &text, func(id string, line []byte) { lines = append(lines, id+"|"+string(line)) })
	for part := range slices.Chunk([]byte(stream), size) {
		_, _ = d.Write(part)
	}
	d.Flush()
	return lines, text.String()
}

func TestTheLinesOfCallsThatPrintByTurnsStayApart(t *testing.T) {
	stream := printedBy("a", "one ") + "no " + printedBy("b", "two\r\nlong, long, long line\nrest") + printedBy("a", "more\n") +
		markStart + "b" + string(markEnd) + "call\n\x1e{}\n\x1etenon: \x1f\n\x1ete"
	want := []string{
		"b|two", "b|long, long, ", "b|long line", "a|one more", "b|rest", "|no call", "|\x1e{}", "|\x1etenon: \x1f", "|\x1ete",
	}
	for size := 1; size <= len(stream); size++ {
		lines, plain := demux(stream, size, 12)
		if !slices.Equal(lines, want) || strings.Count(plain, "tenon") != 1 {
			t.Fatalf("in parts of %d: got %q and %q", size, lines, plain)
		}
	}
}

func TestUnfinishedLinesAreBoundedAndNotLost(t *testing.T) {
	for _, length := range []int{1, MaxLine} {
		passed := 0
		d := NewDemux(MaxLine, io.Discard, func(string, []byte) { passed++ })
		const calls = 2 * maxUnfinished
		for i := range calls {
			_, _ = io.WriteString(d, printedBy(fmt.Sprint(i), strings.Repeat("x", length)))
			if held := i + 1 - passed; held > maxUnfinished || held*length > maxUnfinishedBytes {
				t.Fatalf("%d lines of %d bytes are held", held, length)
			}
		}
		d.Flush()
		testenv.Equal(t, "the lines", passed, calls)
	}
}

func FuzzDemuxGivesTheSameLinesHoweverTheyAreWritten(f *testing.F) {
	f.Add(printedBy("a", "é\r\nb")+printedBy(strings.Repeat("i", MaxRequestID+1), "c")+"\x1e", uint8(1))
	f.Fuzz(func(t *testing.T, stream string, size uint8) {
		whole, _ := demux(stream, len(stream)+1, MaxLine)
		lines, _ := demux(stream, int(size)+1, MaxLine)
		if !slices.Equal(lines, whole) {
			t.Fatalf("got %q, and in one write %q", lines, whole)
		}
		for _, line := range lines {
			if id, _, _ := strings.Cut(line, "|"); id != "" && !ValidRequestID(id) {
				t.Fatalf("%q is no id", id)
			}
		}
	})
}

func FuzzAMarkedLineReadsBack(f *testing.F) {
	for _, text := range []string{"", "plain \t", `{"a":1}`, `{}`, `a}`, `x tenon_request_id="b"`, `{"a":1,"tenon_request_id":"b"}`} {
		f.Add(text, "id", false)
		f.Add(text, `,"tenon_request_id":"\}`, true)
		f.Add(text, strings.Repeat(`"`, MaxRequestID), true)
	}
	f.Fuzz(func(t *testing.T, text, id string, stderr bool) {
		if !ValidRequestID(id) {
			return
		}
		line := Marked{Text: []byte(text), RequestID: id, Stderr: stderr}.Append(nil)
		if got := ParseMarked(line); string(got.Text) != text || got.RequestID != id || got.Stderr != stderr {
			t.Errorf("%q reads as %+v", line, got)
		}
		if strings.HasPrefix(text, `{"`) && strings.HasSuffix(text, "}") && json.Valid([]byte(text)) && !json.Valid(line) {
			t.Errorf("%q is JSON no more", line)
		}
		const stamp = len("2006-01-02T15:04:05.000000000+00:00 ")
		if added := len(line) - len(text); added+stamp > MaxLine-MaxMarkedLine {
			t.Errorf("the marks take %d bytes", added)
		}
	})
}
