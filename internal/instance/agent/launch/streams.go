package launch

import (
	"io"
	"sync"

	"github.com/tenon-faas/tenon/internal/base/output"
)

// streams merges a runtime's standard output and standard error, line by line, as the container's log would. It marks
// each line with its stream and its call, for the controller. Each piece of a long line becomes a line with its marks.
type streams struct {
	stdout, stderr *output.Demux

	// mu guards joined, and the buffer line.
	mu     sync.Mutex
	joined io.Writer
	line   []byte
}

// newStreams returns streams that also write what is printed to plain, with no marks.
func newStreams(joined, plain io.Writer) *streams {
	s := &streams{joined: joined}
	s.stdout = s.demux(plain, false)
	s.stderr = s.demux(plain, true)
	return s
}

func (s *streams) demux(plain io.Writer, stderr bool) *output.Demux {
	return output.NewDemux(output.MaxMarkedLine, plain, func(requestID string, line []byte) {
		s.mu.Lock()
		defer s.mu.Unlock()
		marked := output.Marked{Text: line, RequestID: requestID, Stderr: stderr}
		s.line = append(marked.Append(s.line[:0]), '\n')
		_, _ = s.joined.Write(s.line)
	})
}

func (s *streams) flush() {
	s.stdout.Flush()
	s.stderr.Flush()
}
