// Package lifecycle starts the loops of a process and stops them in order, has the waits that end with a context, and
// tunes the garbage collector. A loop that it has started never outlives its stop.
package lifecycle

import (
	"context"
	"errors"
	"sync"
	"time"
)

// Start runs each of runs in a goroutine, until stop cancels their context and waits for them. The end of ctx does not
// stop them, so that the order of the deferred stops decides the order of shutdown.
func Start(ctx context.Context, runs ...func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var wg sync.WaitGroup
	for _, run := range runs {
		wg.Go(func() { run(ctx) })
	}
	return func() {
		cancel()
		wg.Wait()
	}
}

// StopWithin calls each of stops in order, with one context that ends after grace. They are the stops of listeners,
// which let requests finish until their context ends.
func StopWithin(grace time.Duration, stops ...func(context.Context)) {
	ctx, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	for _, stop := range stops {
		stop(ctx)
	}
}

// Await returns when done is closed, or ctx has ended.
func Await(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Sleep returns after d, or sooner if ctx ends, and reports whether ctx is still live.
func Sleep(ctx context.Context, d time.Duration) bool {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

// UnlessCancelled drops an error that only says that the process was told to stop.
func UnlessCancelled(ctx context.Context, err error) error {
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

// Until polls done until that is true, or ctx has ended. The first pauses are very short, since it is for a change
// that a watch is about to deliver.
func Until(ctx context.Context, done func() bool) error {
	for pause := 200 * time.Microsecond; !done(); pause = min(pause*5/4, 50*time.Millisecond) {
		if !Sleep(ctx, pause) {
			return ctx.Err()
		}
	}
	return nil
}

// Notify wakes the receiver of signal, which must have a buffer of one. It never blocks: signals that the receiver
// has not taken yet count as one.
func Notify(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}
