package lifecycle

import "testing"

func TestClientsBuffersEarnTheHeapNoHeadroom(t *testing.T) {
	for _, tt := range []struct {
		name                     string
		base, live, wantHeadroom int64
	}{
		{"buffers", 50, 100, 50},
		{"a heap that has shrunk", 50, 25, 25},
		{"growth that is not the clients'", 50, 960, 960 - 96},
		{"before the first collection", 0, 10, 10},
	} {
		headroom := tt.live * int64(conservingPercent(tt.base<<20, tt.live<<20)) / 100
		if headroom != tt.wantHeadroom {
			t.Errorf("%s: from %d to %d MiB, the headroom is %d MiB, want %d", tt.name, tt.base, tt.live, headroom, tt.wantHeadroom)
		}
	}
}
