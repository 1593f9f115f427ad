package lifecycle

import (
	"math"
	"runtime/debug"
	"testing"
)

func TestTheHeapStaysBelowTheContainersLimit(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(100))
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(-1))
	for _, tt := range []struct {
		pod, own string
		want     int64
		refused  bool
	}{
		{pod: "1000000000", want: 800_000_000},
		{want: math.MaxInt64},
		{pod: "0", want: math.MaxInt64},
		{pod: "1000000000", own: "2GiB", want: math.MaxInt64},
		{pod: "1Gi", want: math.MaxInt64, refused: true},
	} {
		debug.SetMemoryLimit(math.MaxInt64)
		t.Setenv(limitVariable, tt.pod)
		t.Setenv("GOMEMLIMIT", tt.own)
		if err := TuneCollector(); (err != nil) != tt.refused || debug.SetMemoryLimit(-1) != tt.want {
			t.Errorf("%+v: the limit is %d, and the error %v", tt, debug.SetMemoryLimit(-1), err)
		}
	}
}
