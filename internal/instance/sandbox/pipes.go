package sandbox

import (
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tenon-faas/tenon/internal/base/output"
)

// pipes carry a sandbox's output. There is one pipe, and a second if Spec.Errors is set.
type pipes struct {
	copier  *output.Copier
	sources []*os.File
	copying sync.WaitGroup
}

// openFiles returns the program's descriptors from 1 on, which the caller must close, and the pipes behind 1 and 2.
func openFiles(spec Spec, copier *output.Copier) (_ *pipes, files []*os.File, err error) {
	p := &pipes{copier: copier}
	add := func(file *os.File, failure error) {
		if failure == nil {
			files = append(files, file)
		} else {
			err = failure
		}
	}
	add(p.open(spec.Output))
	if spec.Errors != nil {
		add(p.open(spec.Errors))
	} else if err == nil {
		add(duplicate(files[0]))
	}
	for _, file := range spec.Files {
		add(duplicate(file))
	}
	if err != nil {
		closeFiles(files)
		p.drain()
		return nil, nil, err
	}
	return p, files, nil
}

// open returns the writing end of a pipe that is copied to writer.
func (p *pipes) open(writer io.Writer) (*os.File, error) {
	source, sink, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	_ = sink.Chmod(0o666) // so that another user can open it again, as /dev/stdout
	p.sources = append(p.sources, source)
	p.copying.Go(func() { _ = p.copier.Copy(writer, source) })
	return sink, nil
}

// drain returns when the last output has been passed on.
func (p *pipes) drain() {
	for _, source := range p.sources {
		_ = source.SetReadDeadline(time.Now().Add(time.Second)) // with no sandbox, a daemon may hold the pipe
		defer source.Close()
	}
	p.copying.Wait()
}

// duplicate also makes the file blocking, as programs expect their descriptors to be.
func duplicate(file *os.File) (*os.File, error) {
	fd, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("dup", err)
	}
	return os.NewFile(uintptr(fd), file.Name()), nil
}

func closeFiles(files []*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}
