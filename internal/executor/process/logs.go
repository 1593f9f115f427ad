package process

import (
	"io"
	"sync/atomic"
	"time"

	"github.com/tenon-faas/tenon/internal/base/output"
	"github.com/tenon-faas/tenon/internal/record/logs"
)

// printed takes what an instance prints to the three places that want it.
type printed struct {
	// tail explains a crash, lines is the server's log, and kept is the function's, from the load on.
	tail  *output.Tail
	lines *output.Lines
	kept  atomic.Pointer[logs.Writer]

	splitters []*output.Splitter
}

// writer returns what takes one stream.
func (p *printed) writer(stream string) io.Writer {
	splitter := output.NewSplitter(func(line []byte, _ bool) {
		if kept := p.kept.Load(); kept != nil {
			kept.Add(time.Now(), stream, line)
		}
		p.lines.Add(line)
	})
	p.splitters = append(p.splitters, splitter)
	return io.MultiWriter(p.tail, splitter)
}

// flush is for when the sandbox is gone.
func (p *printed) flush() {
	for _, splitter := range p.splitters {
		splitter.Flush()
	}
	p.lines.Flush()
}
