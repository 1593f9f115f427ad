package httpserve

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"
)

// disconnectGrace is the time that a cancelled handler has to send its last words.
const disconnectGrace = 500 * time.Millisecond

// DisconnectOnCancel closes the connection of a request whose handler still runs shortly after its context was
// cancelled. That ends what a context cannot: a read or write that the client stalls, a proxied stream, or a socket.
// The handler calls done before it returns. It does nothing on listeners other than those of [Clients].
func DisconnectOnCancel(r *http.Request) (done func()) {
	ctx := r.Context()
	conn, ok := ctx.Value(clientKey{}).(*client)
	if !ok {
		return func() {}
	}
	var mu sync.Mutex
	returned := false
	stop := context.AfterFunc(ctx, func() {
		if !errors.Is(ctx.Err(), context.Canceled) {
			return
		}
		time.Sleep(disconnectGrace)
		mu.Lock()
		defer mu.Unlock()
		if !returned { // or the connection may be serving its next request
			_ = conn.Close()
		}
	})
	return func() {
		stop()
		mu.Lock()
		defer mu.Unlock()
		returned = true
	}
}
