package sandbox

import (
	"io"
	"os"
	"sync"
	"time"
)

// pipes carry a sandbox's output. There is one pipe, and a second if Spec.Errors is set.
type pipes struct {
	sources, sinks []*os.File
	copying        sync.WaitGroup
}

func openPipes(spec Spec) (*pipes, error) {
	p := &pipes{}
	writers := []io.Writer{spec.Output}
	if spec.Errors != nil {
		writers = append(writers, spec.Errors)
	}
	for _, writer := range writers {
		source, sink, err := os.Pipe()
		if err != nil {
			p.closeSinks()
			p.drain()
			return nil, err
		}
		_ = sink.Chmod(0o666) // so that another user can open it again, as /dev/stdout
		p.sources = append(p.sources, source)
		p.sinks = append(p.sinks, sink)
		p.copying.Go(func() { _, _ = io.CopyBuffer(writer, struct{ io.Reader }{source}, make([]byte, 4096)) })
	}
	return p, nil
}

// closeSinks leaves the writing ends to the sandbox.
func (p *pipes) closeSinks() {
	for _, sink := range p.sinks {
		_ = sink.Close()
	}
}

// drain returns when the last output has been passed on.
func (p *pipes) drain() {
	for _, source := range p.sources {
		_ = source.SetReadDeadline(time.Now().Add(time.Second)) // with no sandbox, a daemon may hold the pipe
		defer source.Close()
	}
	p.copying.Wait()
}
