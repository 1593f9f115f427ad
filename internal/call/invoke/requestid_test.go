package invoke

import (
	"net/http"
	"testing"
)

// BenchmarkRequestID is what an ID adds to a call that has brought none.
func BenchmarkRequestID(b *testing.B) {
	header := http.Header{"Accept": {"*/*"}}
	b.ReportAllocs()
	for b.Loop() {
		RequestID(header)
	}
}
