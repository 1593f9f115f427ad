package lease

import "testing"

func TestChoose(t *testing.T) {
	const unusable, none = -1, -1
	for _, tt := range []struct {
		name          string
		calls         []int
		limit, target int
		want          int
	}{
		{"no instance", nil, 1, 1, none},
		{"all are full", []int{2, 2}, 2, 2, none},
		{"a limit of 0, as in an empty view", []int{0}, 0, 0, none},
		{"filling takes the first with a free slot", []int{3, 2, 0}, 3, 3, 1},
		{"spreading takes the first with the fewest calls", []int{3, 1, 2, 1}, 9, 2, 1},
		{"spreading goes beyond the target", []int{9, 8}, 9, 2, 1},
		{"an unusable instance is passed over", []int{unusable, 1}, 9, 2, 1},
	} {
		t.Run(tt.name, func(t *testing.T) {
			got, ok := Choose([]int{0, 1, 2, 3}[:len(tt.calls)], tt.limit, tt.target, func(i int) (int, bool) {
				return tt.calls[i], tt.calls[i] != unusable
			})
			if !ok {
				got = none
			}
			if got != tt.want {
				t.Errorf("with the calls %v, instance %d was chosen, want %d", tt.calls, got, tt.want)
			}
		})
	}
}
