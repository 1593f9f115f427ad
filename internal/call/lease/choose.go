package lease

// Choose returns the instance that should take the next call, or false if none has a free slot. load returns how many
// unanswered calls an instance has, and whether it may be used at all.
//
// limit is the most calls in one instance, and target is the number for which the executor starts another instance.
// If they are equal, as under poolmgr, instances are filled in order, so that the last ones go idle and are reaped.
// Otherwise calls are spread: the first instance with the fewest calls is chosen.
func Choose[I any](instances []I, limit, target int, load func(I) (calls int, usable bool)) (chosen I, ok bool) {
	fewest := limit
	for _, instance := range instances {
		calls, usable := load(instance)
		if !usable || calls >= fewest {
			continue
		}
		if calls == 0 || target == limit {
			return instance, true
		}
		chosen, fewest = instance, calls
	}
	return chosen, fewest < limit
}
