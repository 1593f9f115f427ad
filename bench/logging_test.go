package main

import (
	"testing"

	"github.com/tenon-faas/tenon/test/testenv"
)

func TestALoggingServerIsJudgedByTheMedianOfTheRoundsRatios(t *testing.T) {
	ours := &callee{rates: []float64{100, 300, 900}}
	met := ours.against(&callee{rates: []float64{50, 400, 500}}, "it", 1.5)
	testenv.Equal(t, "the figure", met.measured, "1.80 × (300/s against 400/s)")
	testenv.Equal(t, "it is met", met.met, true)
	testenv.Equal(t, "the target with nothing to compare", ours.against(&callee{}, "it", 1.5).target, "")
}

func TestCPUIsStatedForEachCallWithTheLargestProgramFirst(t *testing.T) {
	before := cpuByProgram{"node": 1, "router": 5, "ended": 9}
	after := cpuByProgram{"node": 3, "router": 6, "ended": 1, "etcd": 0.01}
	var sum cpuByProgram
	sum = sum.plus(after.since(before)).plus(cpuByProgram{"router": 3})
	testenv.Equal(t, "the figure", sum.per(10_000), "601 µs: router 400, node 200")
}
