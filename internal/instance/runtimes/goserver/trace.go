//go:build go1.21

package goserver

import (
	"fmt"
	"path"
	"runtime"
	"strings"
)

const maxFrames = 100

// ownTrace returns the frames between a panic and this package's call of the function's code. A deferred function of
// this package must call it.
func ownTrace() string {
	var callers [maxFrames]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(1, callers[:])])
	self, more := frames.Next()
	var lines []string
	// The frames of net/http after the function's last are only the way there.
	keep := 0
	for more {
		var frame runtime.Frame
		frame, more = frames.Next()
		ours := path.Dir(frame.File) == path.Dir(self.File)
		if ours && len(lines) > 0 {
			break
		}
		if ours || strings.HasPrefix(frame.Function, "runtime.") {
			continue
		}
		lines = append(lines, fmt.Sprintf("%s\n\t%s:%d", frame.Function, frame.File, frame.Line))
		if !strings.HasPrefix(frame.Function, "net/http.") {
			keep = len(lines)
		}
	}
	return strings.Join(lines[:keep], "\n")
}
