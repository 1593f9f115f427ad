package launch

import (
	"io"
	"sync"

	"github.com/tenon-faas/tenon/internal/base/output"
)

// streams joins a runtime's standard output and error, line by line, as the
// container's log would. The lines of the second end in output.StderrMark.
type streams struct {
	stdout, stderr *output.Splitter

	mu     sync.Mutex
	joined io.Writer
	line   []byte
}

func newStreams(joined io.Writer) *streams {
	s := &streams{joined: joined}
	s.stdout, s.stderr = s.splitter("\n"), s.splitter(output.StderrMark+"\n")
	return s
}

func (s *streams) splitter(ending string) *output.Splitter {
	return output.NewSplitter(func(line []byte, more bool) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.line = append(s.line[:0], line...); !more {
			s.line = append(s.line, ending...)
		}
		_, _ = s.joined.Write(s.line)
	})
}

func (s *streams) flush() {
	s.stdout.Flush()
	s.stderr.Flush()
}
