package main

import (
	"fmt"
	"math"
	"slices"
	"time"
)

// quiet is the pause before each sample, in which the work caused by the previous sample ends.
const quiet = 150 * time.Millisecond

type samples []time.Duration

// time runs do, and adds its duration to the samples.
func (s *samples) time(do func() error) error {
	began := time.Now()
	err := do()
	*s = append(*s, time.Since(began))
	return err
}

// percentile returns the p-th percentile, by nearest rank.
func (s samples) percentile(p float64) time.Duration {
	return slices.Sorted(slices.Values(s))[int(math.Ceil(p/100*float64(len(s))))-1]
}

func ms(d time.Duration) string { return fmt.Sprintf("%.1f ms", d.Seconds()*1000) }
