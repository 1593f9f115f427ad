package main

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"time"
)

// The traffic of a soak. It has seats, and each holds one tenant after another.
const (
	seats = 20
	// The tenants of the first seats stay, and each has one function that is called all the time.
	hotSeats, hotGap = 3, 100 * time.Millisecond
	// Any other function has a mean time between visits of its own, within these bounds.
	shortestGap, longestGap = 3 * time.Minute, 15 * time.Minute
	// Half the visits have a second call. That may come while a standby instance serves, or as an idle one is stopped.
	soakIdle     = 15
	latestSecond = (soakIdle + 5) * time.Second
	// meanStay is that of the other tenants.
	meanStay = 4 * time.Minute
)

// step is what happens in a seat, at a time from the start.
type step struct {
	at time.Duration
	// function is called, unless the seat's tenant is replaced.
	function int
	replace  bool
}

// script returns a seat's steps in order. They depend only on the arguments.
func script(seed uint64, seat int, lasting time.Duration) (steps []step) {
	random := rand.New(rand.NewPCG(seed, uint64(seat)))
	// arrivals are those of a Poisson process.
	arrivals := func(mean time.Duration, each func(at time.Duration)) {
		gap := func() time.Duration { return time.Duration(random.ExpFloat64() * float64(mean)) }
		for at := gap(); at < lasting; at += gap() {
			each(at)
		}
	}
	for function := range 2 {
		if seat < hotSeats && function == 0 {
			arrivals(hotGap, func(at time.Duration) { steps = append(steps, step{at: at}) })
			continue
		}
		mean := float64(shortestGap) * math.Pow(float64(longestGap/shortestGap), random.Float64())
		arrivals(time.Duration(mean), func(at time.Duration) {
			steps = append(steps, step{at: at, function: function})
			if again := at + time.Duration(random.Int64N(int64(2*latestSecond))); again < min(at+latestSecond, lasting) {
				steps = append(steps, step{at: again, function: function})
			}
		})
	}
	if seat >= hotSeats { // a new tenant tries what it has deployed
		arrivals(meanStay, func(at time.Duration) { steps = append(steps, step{at: at, replace: true}, step{at: at}) })
	}
	slices.SortStableFunc(steps, func(a, b step) int { return cmp.Compare(a.at, b.at) })
	return steps
}
