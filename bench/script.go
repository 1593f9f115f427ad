package main

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"time"
)

// These shape the traffic of a soak. It has a fixed number of slots, each of which holds one tenant after another.
const (
	slots = 20
	// The tenants of the first hotSlots slots stay throughout. Each has one function that is called
	// every hotGap on average.
	hotSlots, hotGap = 3, 100 * time.Millisecond
	// Every other function has its own mean time between visits, within these bounds.
	shortestGap, longestGap = 3 * time.Minute, 15 * time.Minute
	// Half of the visits have a second call. That call may arrive while a standby instance serves, or
	// while an idle instance is being stopped.
	soakIdle     = 15
	latestSecond = (soakIdle + 5) * time.Second
	// meanStay is how long the other tenants stay, on average.
	meanStay = 4 * time.Minute
)

// step is what happens in a slot at a given time after the start.
type step struct {
	at time.Duration
	// function is the index of the function to call. If replace is set, the slot's tenant is replaced instead.
	function int
	replace  bool
}

// script returns a slot's steps in order. They depend only on the arguments.
func script(seed uint64, slot int, duration time.Duration) (steps []step) {
	random := rand.New(rand.NewPCG(seed, uint64(slot)))
	// arrivals calls each for every arrival of a Poisson process.
	arrivals := func(mean time.Duration, each func(at time.Duration)) {
		gap := func() time.Duration { return time.Duration(random.ExpFloat64() * float64(mean)) }
		for at := gap(); at < duration; at += gap() {
			each(at)
		}
	}
	for function := range 2 {
		if slot < hotSlots && function == 0 {
			arrivals(hotGap, func(at time.Duration) { steps = append(steps, step{at: at}) })
			continue
		}
		mean := float64(shortestGap) * math.Pow(float64(longestGap/shortestGap), random.Float64())
		arrivals(time.Duration(mean), func(at time.Duration) {
			steps = append(steps, step{at: at, function: function})
			again := at + time.Duration(random.Int64N(int64(2*latestSecond)))
			if again < min(at+latestSecond, duration) {
				steps = append(steps, step{at: again, function: function})
			}
		})
	}
	if slot >= hotSlots { // a new tenant calls what it has deployed
		arrivals(meanStay, func(at time.Duration) { steps = append(steps, step{at: at, replace: true}, step{at: at}) })
	}
	slices.SortStableFunc(steps, func(a, b step) int { return cmp.Compare(a.at, b.at) })
	return steps
}
