package pod

import (
	"bytes"
	"errors"
	"io"
	"time"

	"github.com/tenon-faas/tenon/internal/base/output"
	"github.com/tenon-faas/tenon/internal/record/logs"
)

// maxDropped is how many bytes of one response may be read and then dropped by the store, before the log counts as a
// flood. A line counts for 64 bytes more than its text.
const maxDropped = 256 << 10

var errFlood = errors.New("the container prints more than is kept")

// logParser passes on each line of a container's log exactly once, although the API server's responses overlap.
//
// It identifies a line by its timestamp. The node's timestamps can repeat, or go backwards where standard output and
// standard error meet, so each is raised above that of the line before.
type logParser struct {
	add func(at time.Time, stream, requestID string, text []byte) (kept bool)
	// gap, if set, is called before the first line of a response that repeats no earlier line. Lines may be missing
	// there, since each request reaches back to the last line taken.
	gap func()
	// marked is set if the container's lines can have the marks of an [output.Marked].
	marked bool
	// position is the time of the last line taken.
	position time.Time
}

// read parses one response of pods/log, with timestamps. An unfinished last line is left for the next response, unless
// last reports that there will be none.
func (t *logParser) read(answer io.Reader, last func() bool) error {
	var at time.Time
	var continued, stamped bool
	var dropped int
	joined := t.position.IsZero() || t.gap == nil
	lines := output.NewSplitter(func(text []byte, more bool) {
		next := at.Add(time.Nanosecond)
		if !continued {
			var stamp time.Time
			stamp, text, stamped = cutStamp(text)
			if stamp.After(next) {
				next = stamp
			}
		}
		continued = more
		if !stamped { // a line with no timestamp is an error message of the kubelet
			return
		}
		at = next
		if !at.After(t.position) { // an earlier response had this line
			joined = true
			return
		}
		if !joined {
			joined = true
			t.gap()
		}
		if kept := t.take(at, text, more); !kept {
			dropped += len(text) + 64
		}
	})
	for buffer := make([]byte, 4096); dropped < maxDropped; {
		n, err := answer.Read(buffer)
		_, _ = lines.Write(buffer[:n])
		if errors.Is(err, io.EOF) {
			if last() {
				lines.Flush()
			}
			return nil
		} else if err != nil {
			return err
		}
	}
	return errFlood
}

func (t *logParser) take(at time.Time, text []byte, more bool) (kept bool) {
	line := output.Marked{Text: text}
	if t.marked && !more {
		line = output.ParseMarked(text)
	}
	stream := logs.Stdout
	if line.Stderr {
		stream = logs.Stderr
	}
	t.position = at
	return t.add(at, stream, line.RequestID, line.Text)
}

func cutStamp(line []byte) (at time.Time, text []byte, ok bool) {
	stamp, text, _ := bytes.Cut(line, []byte(" "))
	if at.UnmarshalText(stamp) != nil {
		return time.Time{}, nil, false
	}
	return at, text, true
}
