package telemetry

import (
	"math"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

const (
	// window is the number of recent observations from which quantiles are computed.
	window = 256
	// maxAge is how long quantiles are reported after the last observation, as in Prometheus' own summaries.
	maxAge = 10 * time.Minute
)

// summary is a Prometheus summary in at most 1 KiB. The client library's takes a hundred times that.
type summary struct {
	count  uint64
	sum    float64
	recent []float32
	last   time.Time
}

func (s *summary) observe(took time.Duration, now time.Time) {
	if now.Sub(s.last) > maxAge {
		s.recent = s.recent[:0]
	}
	if seconds := float32(took.Seconds()); len(s.recent) < window {
		s.recent = append(s.recent, seconds)
	} else {
		s.recent[s.count%window] = seconds
	}
	s.count++
	s.sum += took.Seconds()
	s.last = now
}

func (s *summary) snapshot(now time.Time) summary {
	if now.Sub(s.last) > maxAge {
		s.recent = nil
	}
	return summary{count: s.count, sum: s.sum, recent: slices.Clone(s.recent)}
}

// metric returns s as a Prometheus metric. It sorts s.recent, so it must be called on a snapshot.
func (s *summary) metric(desc *prometheus.Desc, labels ...string) prometheus.Metric {
	slices.Sort(s.recent)
	quantiles := map[float64]float64{0.5: math.NaN(), 0.9: math.NaN(), 0.99: math.NaN()}
	for q := range quantiles {
		if n := len(s.recent); n > 0 {
			quantiles[q] = float64(s.recent[int(math.Ceil(q*float64(n)))-1])
		}
	}
	return prometheus.MustNewConstSummary(desc, s.count, s.sum, quantiles, labels...)
}
