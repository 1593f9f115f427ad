package fair

import (
	"context"
	"sync"
)

// KeyedLock lets one caller at a time act for a key. A key that nobody holds or awaits costs nothing.
// It is ready as its zero value, and must not be copied once in use.
type KeyedLock struct {
	mu    sync.Mutex
	turns map[string]*turn
}

type turn struct {
	held  chan struct{}
	users int
}

// Take waits for a key's turn, which lasts until release.
func (t *KeyedLock) Take(ctx context.Context, key string) (release func(), err error) {
	mine := t.join(key)
	select {
	case mine.held <- struct{}{}:
		return func() {
			<-mine.held
			t.leave(key, mine)
		}, nil
	case <-ctx.Done():
		t.leave(key, mine)
		return nil, ctx.Err()
	}
}

func (t *KeyedLock) join(key string) *turn {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.turns == nil {
		t.turns = map[string]*turn{}
	}
	if t.turns[key] == nil {
		t.turns[key] = &turn{held: make(chan struct{}, 1)}
	}
	t.turns[key].users++
	return t.turns[key]
}

func (t *KeyedLock) leave(key string, mine *turn) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if mine.users--; mine.users == 0 {
		delete(t.turns, key)
	}
}
