package launch

import (
	"io"
	"sync"

	"github.com/tenon-faas/tenon/internal/base/output"
)

// streams merges a runtime's standard output and standard error, line by line, as the container's log would. It ends
// each line of standard error with output.StderrMark, so that the controller can tell them apart.
type streams struct {
	stdout, stderr *output.Splitter

	// mu guards joined, and the buffer line.
	mu     sync.Mutex
	joined io.Writer
	line   []byte
}

func newStreams(joined io.Writer) *streams {
	s := &streams{joined: joined}
	s.stdout = s.splitter("\n")
	s.stderr = s.splitter(output.StderrMark + "\n")
	return s
}

func (s *streams) splitter(suffix string) *output.Splitter {
	return output.NewSplitter(func(line []byte, more bool) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.line = append(s.line[:0], line...)
		if !more {
			s.line = append(s.line, suffix...)
		}
		_, _ = s.joined.Write(s.line)
	})
}

func (s *streams) flush() {
	s.stdout.Flush()
	s.stderr.Flush()
}
