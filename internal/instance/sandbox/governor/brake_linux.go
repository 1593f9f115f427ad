package governor

import (
	"cmp"
	"slices"
	"time"
)

const (
	// brakeTime is long enough for a killed sandbox to give its memory back.
	brakeTime = 200 * time.Millisecond
	// minBrakedSize spares the many small sandboxes. One that grows is measured before it is far past that.
	minBrakedSize = 16 << 20
)

// Brake halts the large sandboxes for a moment, the largest first, so that they stop growing while room is made. It
// does nothing where LimitGrowth works.
func (g *Governor) Brake() {
	if g.tree.limiter != nil {
		return
	}
	sizes := map[*Group]int64{}
	var large []*Group
	for _, group := range g.allGroups() {
		if size := group.Memory(); size >= minBrakedSize && !group.paused.Load() {
			sizes[group] = size
			large = append(large, group)
		}
	}
	slices.SortFunc(large, func(a, b *Group) int { return cmp.Compare(sizes[b], sizes[a]) })
	for _, group := range large {
		group.addBrakes(1)
	}
	time.AfterFunc(brakeTime, func() {
		for _, group := range large {
			group.addBrakes(-1)
		}
	})
}

func (g *Group) addBrakes(count int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.brakes += count
	if !g.stopped {
		_ = g.applyLocked() // the group's next change tries again
	}
}
