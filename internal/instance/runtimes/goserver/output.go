//go:build go1.21

package goserver

import (
	"io"
	"log"
	"os"
	"reflect"
	"sync"
	"syscall"
	"unsafe"
)

// This file marks what a function prints with the id of its call. Tenon's package output describes the marks.

const (
	markStart         = "\x1etenon:"
	markText, markEnd = "\x1f", "\x1d"
	// piece is how much text, with its marks, is within what a pipe takes in one piece, whoever else writes to it.
	piece = 3800
)

// A goroutine has one pointer, to its profiler labels, that the goroutines it starts inherit. The runtime has promised
// to keep these two functions (go.dev/issue/67401).

//go:linkname getLabels runtime/pprof.runtime_getProfLabel
func getLabels() unsafe.Pointer

//go:linkname setLabels runtime/pprof.runtime_setProfLabel
func setLabels(labels unsafe.Pointer)

// call stands in the place of a goroutine's profiler labels.
type call struct {
	// The profiler reads the zeros at the start as an empty set of labels.
	labels [4]unsafe.Pointer
	// self tells a call from labels that the function has set.
	self *call
	id   string

	// mu guards unfinished, and keeps the pieces of one write together.
	mu sync.Mutex
	// unfinished has the streams on which the call's last line has no end, by descriptor.
	unfinished [3]*os.File
}

// enterCall makes this goroutine, and those that it starts, work for a call. With "" they work for none.
func enterCall(id string) {
	if id == "" {
		setLabels(nil)
		return
	}
	c := &call{id: id}
	c.self = c
	setLabels(unsafe.Pointer(c))
}

// currentCall returns nil in a goroutine that works for no call.
func currentCall() *call {
	labels := getLabels()
	if labels == nil || *(*unsafe.Pointer)(labels) != nil {
		return nil
	}
	if c := (*call)(labels); c.self == c {
		return c
	}
	return nil
}

// endLines ends the lines that the call has left without an end. c may be nil.
func (c *call) endLines() {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for descriptor, file := range c.unfinished {
		if file != nil {
			_, _ = file.WriteString(markStart + c.id + markEnd)
			c.unfinished[descriptor] = nil
		}
	}
}

// standardStreams are the files that the program was started with, by descriptor. A function may set os.Stdout to
// another file, and that gets no marks.
var standardStreams = [3]*os.File{1: os.Stdout, 2: os.Stderr}

// writeMarked is os.File.Write, with marks for what a call writes to a standard stream.
func writeMarked(file *os.File, text []byte) (n int, err error) {
	descriptor := 1
	if file != standardStreams[descriptor] {
		descriptor = 2
	}
	c := currentCall()
	if file != standardStreams[descriptor] || c == nil || len(text) == 0 {
		return file.Write(text)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for n < len(text) {
		part := text[n:min(n+piece, len(text))]
		if _, err := file.WriteString(markStart + c.id + markText + string(part) + markStart + markText); err != nil {
			return n, err
		}
		n += len(part)
	}
	c.unfinished[descriptor] = file
	if text[n-1] == '\n' {
		c.unfinished[descriptor] = nil
	}
	return n, nil
}

func writeStringMarked(file *os.File, text string) (int, error) {
	return writeMarked(file, unsafe.Slice(unsafe.StringData(text), len(text)))
}

// markedFile is a writer that needs no change to a method table.
type markedFile struct{ file *os.File }

func (m markedFile) Write(text []byte) (int, error) { return writeMarked(m.file, text) }

// markOutput sends through writeMarked whatever is written to an *os.File as an io.Writer, which is how fmt, log and
// slog write. Package os has no hook, and a build with a changed package os would compile nearly all of the standard
// library again. Where the system refuses the change, only the lines of package log are marked.
func markOutput() {
	var writer io.Writer = os.Stdout
	var stringWriter io.StringWriter = os.Stdout
	if !replaceMethod(unsafe.Pointer(&writer), (*os.File).Write, writeMarked) && log.Writer() == os.Stderr {
		log.SetOutput(markedFile{os.Stderr})
	}
	replaceMethod(unsafe.Pointer(&stringWriter), (*os.File).WriteString, writeStringMarked)
}

// methodTable is the runtime's itab, for an interface with one method. A program has one for each pair of a type and an
// interface.
type methodTable struct {
	_, _   unsafe.Pointer
	_      uint32
	method uintptr
}

// replaceMethod changes the method table of an interface value, provided that it finds the usual method there. The page
// stays writable, since it may always have been.
func replaceMethod[F any](value unsafe.Pointer, usual, replacement F) bool {
	method := &(*(**methodTable)(value)).method
	if *method != reflect.ValueOf(usual).Pointer() {
		return false
	}
	size := os.Getpagesize()
	page := unsafe.Add(unsafe.Pointer(method), -int(uintptr(unsafe.Pointer(method))%uintptr(size)))
	if syscall.Mprotect(unsafe.Slice((*byte)(page), size), syscall.PROT_READ|syscall.PROT_WRITE) != nil {
		return false
	}
	*method = reflect.ValueOf(replacement).Pointer()
	return true
}
