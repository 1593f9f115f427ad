package launcher

import (
	"encoding/json"
	"fmt"

	"golang.org/x/sys/unix"
)

// call is one system call of a new process. The way into a sandbox is a list of them, which is made here once, and
// carried out alike by a child of the launcher and by a fork of a parent.
//
// An argument is an integer, a string, a passed descriptor, or a block.
type call struct {
	// purpose completes "cannot".
	purpose string
	number  uintptr
	args    []any
}

// block stands for a pointer to 64-bit words, one for each of its arguments. The machine is little-endian.
type block []any

// passed stands for one of the descriptors that the new process was given, by its index.
type passed struct {
	Index int `json:"passed"`
}

func newCall(purpose string, number uintptr, args ...any) call { return call{purpose, number, args} }

// MarshalJSON gives the form that parents read: the number, and then the arguments.
func (c call) MarshalJSON() ([]byte, error) { return json.Marshal(append([]any{c.number}, c.args...)) }

// callError is a call that has failed.
type callError struct {
	call
	errno unix.Errno
}

func (e *callError) Error() string { return fmt.Sprintf("cannot %s: %v", e.purpose, e.errno) }
