package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
)

// shownFailures bounds how many failed calls are printed.
const shownFailures = 20

// soak is one run of traffic.
type soak struct {
	p       *platform
	tenants [slots]*sampleTenant
	// rare counts the calls of functions that are not hot.
	calls, rare, failed, replaced atomic.Int64
}

// soak keeps up realistic traffic, and compares what each process holds before and after. Both readings are
// taken in a lull, with the same number of tenants, of which only the hot tenants have instances. The first
// reading follows a warm-up, which fills whatever is filled only once.
func (p *platform) soak(ctx context.Context, o *options) ([]row, error) {
	duration := o.traffic.soak
	seed := o.traffic.seed
	s := &soak{p: p}
	if duration <= 0 {
		return nil, fmt.Errorf("-soak is %s; give a time such as 10m", duration)
	}
	processes, err := p.processes(ctx, o.release)
	if err != nil {
		return nil, err
	}
	for slot := range s.tenants {
		if err := s.fill(ctx, slot); err != nil {
			return nil, err
		}
	}
	for _, r := range s.tenants {
		if err := r.awaitActive(ctx); err != nil {
			return nil, err
		}
	}
	var readings [2][]resourceUse
	for phase, part := range []time.Duration{min(duration, time.Minute), duration} {
		progress("%s of traffic, with the seed %d", part, seed)
		if err = s.play(ctx, 2*seed+uint64(phase), part); err == nil && len(processes) > 0 {
			readings[phase], err = s.readInLull(ctx, processes)
		}
		if err != nil {
			return []row{s.failures(duration)}, err
		}
	}
	if len(processes) == 0 {
		return []row{
			s.failures(duration),
			notMeasured("heap, goroutines and descriptors meanwhile", errNoMetrics.Error()),
		}, nil
	}
	return append([]row{s.failures(duration)}, flatness(readings[0], readings[1], p.where())...), nil
}

// failures returns the row of failed calls, including those of the warm-up and the lulls.
func (s *soak) failures(duration time.Duration) row {
	return row{
		name: fmt.Sprintf("%g minutes of realistic traffic%s", duration.Round(6*time.Second).Minutes(), s.p.where()),
		measured: fmt.Sprintf("%d of %d calls failed (%d to rare functions; %d tenants replaced)",
			s.failed.Load(), s.calls.Load(), s.rare.Load(), s.replaced.Load()),
		target: "no failed call",
		met:    s.failed.Load() == 0 && s.calls.Load() > 0,
	}
}

// fill puts a new tenant in a slot. Every fourth tenant has a pool, and on Fission all do, because
// it starts nothing without a pool.
func (s *soak) fill(ctx context.Context, slot int) (err error) {
	pool := 0
	if s.p.fixed != "" {
		pool = 3
	} else if slot%4 == 0 || s.p.kind == foreign {
		pool = 1
	}
	s.tenants[slot], err = s.p.newSampleTenant(ctx, pool, fissionv1.FunctionSpec{
		InvokeStrategy: pooled(),
		IdleTimeout:    new(soakIdle),
		RequestsPerPod: 10,
	})
	return err
}

// play returns once every slot has run its script. A failed call is counted, and is not an error.
func (s *soak) play(ctx context.Context, seed uint64, duration time.Duration) error {
	began := time.Now()
	return inParallel(ctx, slots, slots, func(ctx context.Context, slot int) error {
		// Each function has one caller, so a slow response delays only that function's calls.
		var callers [2]sync.Mutex
		var calling sync.WaitGroup
		defer calling.Wait()
		for _, next := range script(seed, slot, duration) {
			if !lifecycle.Sleep(ctx, time.Until(began.Add(next.at))) {
				return ctx.Err()
			}
			if !next.replace {
				calling.Go(func() {
					callers[next.function].Lock()
					defer callers[next.function].Unlock()
					s.call(ctx, slot, next.function)
				})
				continue
			}
			calling.Wait()
			if err := cmp.Or(s.tenants[slot].delete(ctx), s.fill(ctx, slot)); err != nil {
				return err
			}
			s.replaced.Add(1)
		}
		lifecycle.Sleep(ctx, time.Until(began.Add(duration)))
		return nil
	})
}

func (s *soak) call(ctx context.Context, slot, function int) {
	_, err := s.tenants[slot].call(ctx, function)
	if ctx.Err() != nil {
		return
	}
	s.calls.Add(1)
	if slot >= hotSlots || function != 0 {
		s.rare.Add(1)
	}
	if err != nil && s.failed.Add(1) <= shownFailures {
		progress("a call failed: %v", err)
	}
}

// readInLull takes a reading while only the hot functions are called. Their instances stay alive,
// so whatever leaks with each of their calls is still held.
func (s *soak) readInLull(ctx context.Context, processes []process) ([]resourceUse, error) {
	var over atomic.Bool
	var hot sync.WaitGroup
	defer hot.Wait()
	defer over.Store(true)
	for slot := range hotSlots {
		hot.Go(func() {
			for !over.Load() && lifecycle.Sleep(ctx, hotGap) {
				s.call(ctx, slot, 0)
			}
		})
	}
	lifecycle.Sleep(ctx, soakIdle*time.Second) // lets the hot tenants' other functions go idle too
	for _, r := range s.tenants[hotSlots:] {
		if err := r.awaitSleep(ctx); err != nil {
			return nil, err
		}
	}
	err := await(ctx, "the tenants that have left to go", time.Second, func() (bool, error) {
		all, err := s.p.list(ctx)
		return !slices.ContainsFunc(all, func(ns corev1.Namespace) bool { return ns.DeletionTimestamp != nil }), err
	})
	if err != nil {
		return nil, err
	}
	return s.p.leastResourceUse(ctx, processes)
}
