package fair

import (
	"context"
	"sync"
)

// KeyedLock is a mutex for each key, whose waiters can give up. A key that nobody holds or waits for takes no memory.
// The zero value is ready to use. It must not be copied once in use.
type KeyedLock struct {
	// mu guards locks, and the count of users in each. It is never held while a caller waits for a key.
	mu    sync.Mutex
	locks map[string]*keyLock
}

type keyLock struct {
	// held has a capacity of one, and is full while the lock is held.
	held chan struct{}
	// users counts the holder and the waiters.
	users int
}

// Take waits for a key's lock. The caller must call release exactly once.
func (k *KeyedLock) Take(ctx context.Context, key string) (release func(), err error) {
	lock := k.addUser(key)
	select {
	case lock.held <- struct{}{}:
		return func() {
			<-lock.held
			k.removeUser(key, lock)
		}, nil
	case <-ctx.Done():
		k.removeUser(key, lock)
		return nil, ctx.Err()
	}
}

func (k *KeyedLock) addUser(key string) *keyLock {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.locks == nil {
		k.locks = map[string]*keyLock{}
	}
	if k.locks[key] == nil {
		k.locks[key] = &keyLock{held: make(chan struct{}, 1)}
	}
	k.locks[key].users++
	return k.locks[key]
}

func (k *KeyedLock) removeUser(key string, lock *keyLock) {
	k.mu.Lock()
	defer k.mu.Unlock()
	lock.users--
	if lock.users == 0 {
		delete(k.locks, key)
	}
}
