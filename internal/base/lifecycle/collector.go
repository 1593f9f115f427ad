package lifecycle

import (
	"fmt"
	"os"
	"runtime/debug"
	"strconv"
)

const (
	// gcPercent trades memory for calls: every collection also walks the caches.
	gcPercent = 200
	// limitVariable has the container's memory limit, in bytes. The chart sets it.
	limitVariable = "POD_MEMORY_LIMIT"
	// heapPercent of that limit is Go's. The rest is for the binary, and for what is allocated during a collection.
	heapPercent = 80
)

// TuneCollector lets the heap grow further between collections than Go's default does, but not beyond the container's
// memory limit. GOGC and GOMEMLIMIT override it.
func TuneCollector() error {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	text := os.Getenv(limitVariable)
	if text == "" || os.Getenv("GOMEMLIMIT") != "" {
		return nil
	}
	limit, err := strconv.ParseInt(text, 10, 64)
	if err != nil || limit < 0 {
		return fmt.Errorf("%s is %q; it must be the container's memory limit in bytes", limitVariable, text)
	}
	if limit > 0 {
		debug.SetMemoryLimit(limit / 100 * heapPercent)
	}
	return nil
}
