package output

import "fmt"

// Exit is how a program exited. An agent sends it as JSON, by the names of its fields.
type Exit struct {
	Code        int
	Signal      string
	OutOfMemory bool
	MemoryLimit int64
	// Unknown is set if the program has ended, but nobody has seen how.
	Unknown bool `json:",omitempty"`
}

// Success reports whether the program exited by itself, with status 0.
func (e Exit) Success() bool { return e.Code == 0 && e.Signal == "" && !e.Unknown }

// String returns the rest of a sentence whose subject is the program, such as "exited with status 1".
func (e Exit) String() string {
	switch {
	case e.OutOfMemory:
		return fmt.Sprintf("ran out of memory (its limit is %d MiB)", e.MemoryLimit>>20)
	case e.Unknown:
		return "has ended"
	case e.Signal != "":
		return "was ended by a signal: " + e.Signal
	}
	return fmt.Sprintf("exited with status %d", e.Code)
}
