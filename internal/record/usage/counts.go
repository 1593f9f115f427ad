package usage

import (
	"math"
	"math/bits"

	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

// gbShift makes a GB 2^30 bytes.
const gbShift = 30

// Counts are whole numbers, so their sums are exact.
type Counts struct {
	Calls          int64 `json:"calls"`
	Errors         int64 `json:"errors" doc:"Calls that ended in a status from 500 up, a timeout or a crash"`
	ColdStarts     int64 `json:"cold_starts"`
	Microseconds   int64 `json:"duration_us" doc:"The sum of the calls' durations, in microseconds"`
	GBMicroseconds int64 `json:"gb_us" doc:"The sum of duration times memory limit, in millionths of a GB-second"`
	BytesOut       int64 `json:"bytes_out"`
}

// Add adds more to c.
func (c *Counts) Add(more Counts) {
	c.Calls += more.Calls
	c.Errors += more.Errors
	c.ColdStarts += more.ColdStarts
	c.Microseconds += more.Microseconds
	c.GBMicroseconds += more.GBMicroseconds
	c.BytesOut += more.BytesOut
}

// GBSeconds is GBMicroseconds in the unit that has a price.
func (c Counts) GBSeconds() float64 { return float64(c.GBMicroseconds) / 1e6 }

func (c *Call) counts() Counts {
	counts := Counts{Microseconds: max(c.Ran.Microseconds(), 0), BytesOut: max(c.BytesOut, 0)}
	high, low := bits.Mul64(uint64(counts.Microseconds), uint64(max(c.Memory, 0)))
	counts.GBMicroseconds = int64(high<<(64-gbShift) | low>>gbShift + low>>(gbShift-1)&1) // to the nearest
	if c.Continued {
		return counts
	}
	counts.Calls = 1
	if c.Failed {
		counts.Errors = 1
	}
	if c.Cold {
		counts.ColdStarts = 1
	}
	return counts
}

// terms are the plan that a call was made on, and its prices at that time.
type terms struct {
	Plan         string  `json:"plan"`
	Currency     string  `json:"currency,omitzero"`
	MillionCalls float64 `json:"per_million,omitzero"`
	GBSecond     float64 `json:"per_gb_s,omitzero"`
	GBOut        float64 `json:"per_gb_out,omitzero"`
}

func termsOf(name string, p *plan.Plan) terms {
	if p == nil || p.Prices.Currency == "" {
		return terms{Plan: name}
	}
	return terms{name, p.Prices.Currency, p.Prices.MillionCalls, p.Prices.GBSecond, p.Prices.GBOut}
}

// cost converts each product, which keeps a processor from fusing it with the sum: all must get the same.
func (t terms) cost(c Counts) float64 {
	return float64(float64(c.Calls)/1e6*t.MillionCalls) + float64(c.GBSeconds()*t.GBSecond) + float64(float64(c.BytesOut)/(1<<gbShift)*t.GBOut)
}

// roundCost keeps nine decimal places.
func roundCost(cost float64) float64 { return math.Round(cost*1e9) / 1e9 }
