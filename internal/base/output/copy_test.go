package output

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func newPipe(t *testing.T) (source, sink *os.File) {
	source, sink, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = source.Close()
		_ = sink.Close()
	})
	return source, sink
}

func TestPipesThatShareBuffersKeepTheirOwnBytes(t *testing.T) {
	defer goleak.VerifyNone(t)
	var copier Copier
	results := make(chan error)
	for program := range 4 {
		source, sink := newPipe(t)
		var want bytes.Buffer
		for line := range 20_000 {
			fmt.Fprintln(&want, program, line)
		}
		go func() {
			defer sink.Close()
			for line := range bytes.Lines(want.Bytes()) {
				_, _ = sink.Write(line)
			}
		}()
		go func() {
			var got bytes.Buffer
			err := copier.Copy(&got, source)
			if !bytes.Equal(got.Bytes(), want.Bytes()) {
				err = fmt.Errorf("the %d bytes copied are not the %d written", got.Len(), want.Len())
			}
			results <- err
		}()
	}
	for range 4 {
		if err := <-results; err != nil {
			t.Error(err)
		}
	}
}

func TestACopyEndsAtTheDeadlineOfAPipeThatStaysOpen(t *testing.T) {
	source, _ := newPipe(t)
	_ = source.SetReadDeadline(time.Now().Add(10 * time.Millisecond))
	if err := new(Copier).Copy(io.Discard, source); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestOnlyABusyPipeThatFillsSlowlyGathers(t *testing.T) {
	var pace pacer
	now := time.Now()
	read := func(what string, after time.Duration, n int, want time.Duration) {
		now = now.Add(after)
		if got := pace.pauseAfter(n, now); got != want {
			t.Errorf("%s: a pause of %v, want %v", what, got, want)
		}
	}
	for range busyReads - 1 {
		read("the first lines", time.Microsecond, 20, 0)
	}
	read("a busy pipe", time.Microsecond, 20, gatherTime)
	read("after gathering", gatherTime, 2000, gatherTime)
	read("a pipe that fills fast", gatherTime, readSize, 0)
	read("after a lull", busyGap, 20, 0)
}

func TestLargeOutputLeavesNoLargeBuffersBehind(t *testing.T) {
	const limit = 100
	tail := NewTail(limit)
	splitter := NewSplitter(func([]byte, bool) {})
	both := io.MultiWriter(tail, splitter)
	_, _ = both.Write(bytes.Repeat([]byte("x"), readSize))
	_, _ = both.Write([]byte("\n"))
	if cap(tail.data) > 4*limit || cap(splitter.partial) > 0 {
		t.Errorf("the tail holds %d bytes, and the splitter %d", cap(tail.data), cap(splitter.partial))
	}
	lines := bytes.Repeat([]byte("a line\n"), 100)
	if allocations := testing.AllocsPerRun(10, func() { _, _ = both.Write(lines) }); allocations > 0 {
		t.Errorf("whole lines take %v allocations", allocations)
	}
}
