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

// shownFailures bounds those that are printed.
const shownFailures = 20

// soak is one run of traffic.
type soak struct {
	p       *platform
	tenants [seats]*resident
	// rare counts the calls of functions that are not hot.
	calls, rare, failed, replaced atomic.Int64
}

// soak keeps up realistic traffic, and compares what each process holds before and after. Both readings are taken in a lull:
// as many tenants, of which only the hot ones have instances. The first follows a warm-up, which fills what is filled once.
func (p *platform) soak(ctx context.Context, o *options) ([]row, error) {
	lasting, seed, s := o.traffic.soak, o.traffic.seed, &soak{p: p}
	if lasting <= 0 {
		return nil, fmt.Errorf("-soak is %s; give a time such as 10m", lasting)
	}
	processes, err := p.processes(ctx, o.release)
	if err != nil {
		return nil, err
	}
	for seat := range s.tenants {
		if err := s.fill(ctx, seat); err != nil {
			return nil, err
		}
	}
	for _, r := range s.tenants {
		if err := r.awaitActive(ctx); err != nil {
			return nil, err
		}
	}
	var readings [2][]holdings
	for phase, part := range []time.Duration{min(lasting, time.Minute), lasting} {
		progress("%s of traffic, with the seed %d", part, seed)
		if err = s.play(ctx, 2*seed+uint64(phase), part); err == nil && len(processes) > 0 {
			readings[phase], err = s.readInLull(ctx, processes)
		}
		if err != nil {
			return []row{s.failures(lasting)}, err
		}
	}
	if len(processes) == 0 {
		return []row{s.failures(lasting), notMeasured("heap, goroutines and descriptors meanwhile", errNoMetrics.Error())}, nil
	}
	return append([]row{s.failures(lasting)}, flatness(readings[0], readings[1], p.where())...), nil
}

// failures counts those of the warm-up and the lulls too.
func (s *soak) failures(lasting time.Duration) row {
	return row{
		fmt.Sprintf("%g minutes of realistic traffic%s", lasting.Round(6*time.Second).Minutes(), s.p.where()),
		fmt.Sprintf("%d of %d calls failed (%d to rare functions; %d tenants replaced)", s.failed.Load(), s.calls.Load(), s.rare.Load(), s.replaced.Load()),
		"no failed call", s.failed.Load() == 0 && s.calls.Load() > 0,
	}
}

// fill gives every fourth tenant a pool. Fission starts nothing without one.
func (s *soak) fill(ctx context.Context, seat int) (err error) {
	pool := 0
	if s.p.fixed != "" {
		pool = 3
	} else if seat%4 == 0 || s.p.kind == foreign {
		pool = 1
	}
	s.tenants[seat], err = s.p.moveIn(ctx, pool, fissionv1.FunctionSpec{InvokeStrategy: pooled(), IdleTimeout: new(soakIdle), RequestsPerPod: 10})
	return err
}

// play returns once every seat has been through its script. A failed call is counted, and is no error.
func (s *soak) play(ctx context.Context, seed uint64, lasting time.Duration) error {
	began := time.Now()
	return inParallel(ctx, seats, seats, func(ctx context.Context, seat int) error {
		// Each function has one caller, so a slow answer holds up that one's calls and no other's.
		var callers [2]sync.Mutex
		var calling sync.WaitGroup
		defer calling.Wait()
		for _, next := range script(seed, seat, lasting) {
			if !lifecycle.Sleep(ctx, time.Until(began.Add(next.at))) {
				return ctx.Err()
			}
			if !next.replace {
				calling.Go(func() {
					callers[next.function].Lock()
					defer callers[next.function].Unlock()
					s.call(ctx, seat, next.function)
				})
				continue
			}
			calling.Wait()
			if err := cmp.Or(s.tenants[seat].moveOut(ctx), s.fill(ctx, seat)); err != nil {
				return err
			}
			s.replaced.Add(1)
		}
		lifecycle.Sleep(ctx, time.Until(began.Add(lasting)))
		return nil
	})
}

func (s *soak) call(ctx context.Context, seat, function int) {
	_, err := s.tenants[seat].call(ctx, function)
	if ctx.Err() != nil {
		return
	}
	if s.calls.Add(1); seat >= hotSeats || function != 0 {
		s.rare.Add(1)
	}
	if err != nil && s.failed.Add(1) <= shownFailures {
		progress("a call failed: %v", err)
	}
}

// readInLull keeps the hot functions' instances alive, so that what leaks with each of their calls is still held.
func (s *soak) readInLull(ctx context.Context, processes []process) ([]holdings, error) {
	var over atomic.Bool
	var hot sync.WaitGroup
	defer hot.Wait()
	defer over.Store(true)
	for seat := range hotSeats {
		hot.Go(func() {
			for !over.Load() && lifecycle.Sleep(ctx, hotGap) {
				s.call(ctx, seat, 0)
			}
		})
	}
	lifecycle.Sleep(ctx, soakIdle*time.Second) // for the hot tenants' other functions too
	for _, r := range s.tenants[hotSeats:] {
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
	return s.p.leastHoldings(ctx, processes)
}
