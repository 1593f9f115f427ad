package pod

import (
	"bytes"
	"errors"
	"io"
	"time"

	"github.com/tenon-faas/tenon/internal/base/output"
	"github.com/tenon-faas/tenon/internal/record/logs"
)

// maxDropped is how many bytes of one answer are read in vain. A line counts for 64 more than its text.
const maxDropped = 256 << 10

var errFlood = errors.New("the container prints more than is kept")

// transcript takes each line of a container's log once, from answers that overlap.
//
// It knows a line by its time. The node's times can repeat, or step back where
// output and errors meet, so each is raised above that of the line before.
type transcript struct {
	add func(at time.Time, stream string, text []byte) (kept bool)
	// marked is set if the container's lines can end in output.StderrMark.
	marked bool
	// position is the time of the last line taken.
	position time.Time
}

// read takes one answer of pods/log, with timestamps. Its last line may lack an end,
// and is then left for the next answer, unless last says that there will be none.
func (t *transcript) read(answer io.Reader, last func() bool) error {
	var at time.Time
	var continued, stamped bool
	var dropped int
	lines := output.NewSplitter(func(text []byte, more bool) {
		next := at.Add(time.Nanosecond)
		if !continued {
			var stamp time.Time
			if stamp, text, stamped = cutStamp(text); stamp.After(next) {
				next = stamp
			}
		}
		if continued = more; !stamped { // the kubelet's own complaint
			return
		}
		if at = next; at.After(t.position) && !t.take(at, text, more) {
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

func (t *transcript) take(at time.Time, text []byte, more bool) (kept bool) {
	stream := logs.Stdout
	if plain, found := bytes.CutSuffix(text, []byte(output.StderrMark)); found && t.marked && !more {
		stream, text = logs.Stderr, plain
	}
	t.position = at
	return t.add(at, stream, text)
}

func cutStamp(line []byte) (at time.Time, text []byte, ok bool) {
	stamp, text, _ := bytes.Cut(line, []byte(" "))
	if at.UnmarshalText(stamp) != nil {
		return time.Time{}, nil, false
	}
	return at, text, true
}
