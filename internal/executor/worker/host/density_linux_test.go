package host_test

import (
	"fmt"
	"os"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/tenon-faas/tenon/internal/executor/worker/wire"
	"github.com/tenon-faas/tenon/internal/instance/runtimes"
	"github.com/tenon-faas/tenon/test/testenv"
)

// BenchmarkWake wakes b.N Python tenants at once, and reports what each costs this process once it is paused. That
// includes both ends of one router's connection. Give it a count, as with -benchtime=1000x.
func BenchmarkWake(b *testing.B) {
	w := newWorker(b, func(s *settings) { s.Language, s.MaxInstances, s.Memory = runtimes.Python, b.N, 64<<30 })
	code := []byte("def main(event):\n    return 'awake'\n")
	load := w.loadOf(code)
	load.Policy.PauseAfter = time.Millisecond
	wake := func(id string) error {
		if err := w.ask(wire.StartInstance, id, w.startOf(id), nil); err != nil {
			return err
		}
		if err := w.load(id, load, code); err != nil {
			return err
		}
		_, err := w.target(id).try("", 1, 0)
		return err
	}
	before := costs(b)
	b.ResetTimer()
	var wg sync.WaitGroup
	for n := range b.N {
		wg.Go(func() {
			if err := wake(fmt.Sprint("tenant-", n)); err != nil {
				b.Error(err)
			}
		})
	}
	wg.Wait()
	b.StopTimer()
	w.await("the pauses", func() bool { return w.status.Paused == b.N })
	for unit, after := range costs(b) {
		b.ReportMetric((after-before[unit])/float64(b.N), unit+"/op")
	}
}

func costs(b *testing.B) map[string]float64 {
	descriptors, err := os.ReadDir("/proc/self/fd")
	testenv.Must(b, err)
	var memory runtime.MemStats
	runtime.GC()
	runtime.GC() // which empties the pools
	runtime.ReadMemStats(&memory)
	return map[string]float64{
		"descriptors": float64(len(descriptors)), "goroutines": float64(runtime.NumGoroutine()),
		"heap-KiB": float64(memory.HeapAlloc >> 10), "stack-KiB": float64(memory.StackInuse >> 10),
	}
}
