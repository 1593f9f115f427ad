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
	// CPUMicroseconds is left out when it is 0, so that nothing claims a figure where CPU is not metered.
	CPUMicroseconds int64 `json:"cpu_us,omitzero" doc:"The instances' CPU time, in microseconds. Left out if none was measured"`
}

// Add adds more to c.
func (c *Counts) Add(more Counts) {
	c.Calls += more.Calls
	c.Errors += more.Errors
	c.ColdStarts += more.ColdStarts
	c.Microseconds += more.Microseconds
	c.GBMicroseconds += more.GBMicroseconds
	c.BytesOut += more.BytesOut
	c.CPUMicroseconds += more.CPUMicroseconds
}

// GBSeconds returns GBMicroseconds in GB-seconds, the unit that plans put a price on.
func (c Counts) GBSeconds() float64 { return float64(c.GBMicroseconds) / 1e6 }

// CPUSeconds returns CPUMicroseconds in seconds, the unit that plans put a price on.
func (c Counts) CPUSeconds() float64 { return float64(c.CPUMicroseconds) / 1e6 }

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

// pricing is the plan that a call was made on, and the plan's prices at that time.
type pricing struct {
	Plan         string  `json:"plan"`
	Currency     string  `json:"currency,omitzero"`
	MillionCalls float64 `json:"per_million,omitzero"`
	GBSecond     float64 `json:"per_gb_s,omitzero"`
	GBOut        float64 `json:"per_gb_out,omitzero"`
	CPUSecond    float64 `json:"per_cpu_s,omitzero"`
}

func pricingOf(name string, p *plan.Plan) pricing {
	if p == nil || p.Prices.Currency == "" {
		return pricing{Plan: name}
	}
	prices := p.Prices
	return pricing{name, prices.Currency, prices.MillionCalls, prices.GBSecond, prices.GBOut, prices.CPUSecond}
}

// cost returns the price of c. The explicit conversion of each product stops the compiler from fusing
// it with the addition, so that every kind of processor computes the same result.
func (t pricing) cost(c Counts) float64 {
	calls := float64(float64(c.Calls) / 1e6 * t.MillionCalls)
	compute := float64(c.GBSeconds() * t.GBSecond)
	transfer := float64(float64(c.BytesOut) / (1 << gbShift) * t.GBOut)
	cpu := float64(c.CPUSeconds() * t.CPUSecond)
	return calls + compute + transfer + cpu
}

// roundCost keeps nine decimal places.
func roundCost(cost float64) float64 { return math.Round(cost*1e9) / 1e9 }
