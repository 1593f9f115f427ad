package main

import (
	"fmt"
	"math"
	"slices"
	"time"
)

// quiet is the pause before each sample, in which the work of the one before ends.
const quiet = 150 * time.Millisecond

type samples []time.Duration

// time adds how long do takes.
func (s *samples) time(do func() error) error {
	began := time.Now()
	err := do()
	*s = append(*s, time.Since(began))
	return err
}

// percentile goes by nearest rank.
func (s samples) percentile(p float64) time.Duration {
	return slices.Sorted(slices.Values(s))[int(math.Ceil(p/100*float64(len(s))))-1]
}

func ms(d time.Duration) string { return fmt.Sprintf("%.1f ms", d.Seconds()*1000) }
