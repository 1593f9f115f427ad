package async

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// The stream's updates arrive late, and tries end in any order. No call that waits is forgotten, and none runs twice at
// once.
func TestBacklogLosesNoCall(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b, now, atOnce := newBacklog(), time.Unix(0, 0), rapid.IntRange(1, 3).Draw(t, "atOnce")
		var log []*Call
		var running []*job
		latest, read := map[string]*Call{}, 0
		write := func(t *rapid.T, id string) *Call {
			call := &Call{sequence: uint64(len(log) + 1), record: record{
				ID: id, Function: id[:1], State: rapid.SampledFrom([]State{Waiting, Waiting, Dead, Done}).Draw(t, "state"),
				Due: now.Add(time.Duration(rapid.IntRange(0, 2).Draw(t, "due")) * time.Second),
			}}
			log = append(log, call)
			latest[id] = call
			return call
		}
		take := func() *job {
			j, _ := b.take(now, atOnce)
			if j == nil {
				return nil
			}
			shares := slices.ContainsFunc(running, func(other *job) bool { return other.queue == j.queue })
			twice := slices.ContainsFunc(running, func(other *job) bool { return other.id == j.id })
			if twice || shares && len(running) >= atOnce || j.due.After(now) {
				t.Fatalf("%s was started beside %d others, %s before it was due", j.id, len(running), j.due.Sub(now))
			}
			running = append(running, j)
			return j
		}
		t.Repeat(map[string]func(*rapid.T){
			"write": func(t *rapid.T) { write(t, rapid.SampledFrom([]string{"a1", "a2", "a3", "b1", "b2"}).Draw(t, "id")) },
			"read": func(*rapid.T) {
				if read < len(log) {
					b.update(log[read])
					read++
				}
			},
			"take": func(*rapid.T) { take() },
			"tick": func(*rapid.T) { now = now.Add(time.Second) },
			"end": func(t *rapid.T) {
				if len(running) == 0 {
					return
				}
				at := rapid.IntRange(0, len(running)-1).Draw(t, "which")
				j := running[at]
				running = slices.Delete(running, at, at+1)
				if rapid.Bool().Draw(t, "held") {
					b.finish(j, nil, true, now)
				} else {
					b.finish(j, write(t, j.id), false, now)
				}
			},
		})

		for _, call := range log[read:] {
			b.update(call)
		}
		for _, j := range running {
			b.finish(j, latest[j.id], false, now)
		}
		for now, running = now.Add(time.Hour), nil; take() != nil; running = nil {
			done := &Call{sequence: 1 << 30, record: record{ID: running[0].id, State: Done}}
			latest[done.ID] = done
			b.finish(running[0], done, false, now)
		}
		for id, call := range latest {
			if call.State.pending() {
				t.Fatalf("%s was forgotten", id)
			}
		}
		if left := fmt.Sprint(len(b.jobs), len(b.queues), b.running); left != "0 0 0" {
			t.Fatalf("jobs, lanes and running are %s", left)
		}
	})
}
