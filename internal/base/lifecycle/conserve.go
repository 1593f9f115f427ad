package lifecycle

import (
	"os"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"
)

const (
	// conserveTime outlasts a client that has stopped reading, which is dropped after 30 s.
	conserveTime, conservePeriod = 35 * time.Second, 50 * time.Millisecond
	// maxDiscount is the most growth that is put down to clients. More is the process's own, and needs its headroom.
	maxDiscount = 96 << 20
	// conservedPercent takes the place of gcPercent meanwhile. It is Go's own default.
	conservedPercent = 100
)

// conserving is global, as the collector's setting is.
var conserving struct {
	sync.Mutex
	// until is zero while nothing is conserved.
	until time.Time
}

// ConserveMemory is called while clients hold many buffers. The collector lets the heap grow to a multiple of what
// is live, so each byte of theirs would take three. For a while, the heap's headroom is what is live now.
func ConserveMemory() {
	conserving.Lock()
	defer conserving.Unlock()
	if conserving.until.IsZero() && os.Getenv("GOGC") == "" {
		go conserve(liveHeap())
	}
	conserving.until = time.Now().Add(conserveTime)
}

func conserve(base int64) {
	percent := conservedPercent
	usual := debug.SetGCPercent(percent)
	for {
		time.Sleep(conservePeriod)
		if endConserving(usual) {
			return
		}
		if next := conservingPercent(base, liveHeap()); next != percent {
			percent = next
			debug.SetGCPercent(percent)
		}
	}
}

// endConserving restores the collector's setting, if the time is up.
func endConserving(usual int) bool {
	conserving.Lock()
	defer conserving.Unlock()
	if time.Now().Before(conserving.until) {
		return false
	}
	conserving.until = time.Time{}
	debug.SetGCPercent(usual)
	return true
}

// conservingPercent returns the setting that gives a heap with live bytes the headroom of one with base bytes.
func conservingPercent(base, live int64) int {
	if live <= base || base == 0 {
		return conservedPercent
	}
	return int(conservedPercent * max(base, live-maxDiscount) / live)
}

func liveHeap() int64 {
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	return int64(sample[0].Value.Uint64())
}
