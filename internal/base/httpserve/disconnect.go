package httpserve

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"
)

// disconnectGrace is the time that a cancelled handler has to finish its response.
const disconnectGrace = 500 * time.Millisecond

// DisconnectOnCancel closes the connection of a request whose handler still runs shortly after its context was
// cancelled. That ends what a context cannot: a read or write that the client stalls, a proxied stream, or a WebSocket.
// The handler must call done before it returns. DisconnectOnCancel has an effect only on a listener that [Clients] or
// [Group] guards.
func DisconnectOnCancel(r *http.Request) (done func()) {
	ctx := r.Context()
	conn, ok := ctx.Value(clientKey{}).(*client)
	if !ok {
		return func() {}
	}
	var mu sync.Mutex // guards returned
	returned := false
	stop := context.AfterFunc(ctx, func() {
		if !errors.Is(ctx.Err(), context.Canceled) {
			return
		}
		time.Sleep(disconnectGrace)
		mu.Lock()
		defer mu.Unlock()
		if !returned { // after the handler's return, the connection may be serving another request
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
