// Package httpserve runs HTTP servers, with limits on what their clients may hold.
package httpserve

import (
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"time"
)

const (
	headerTimeout  = 30 * time.Second
	idleTimeout    = 10 * time.Minute
	maxHeaderBytes = 64 << 10
	lingerTime     = 2 * time.Second
)

// Serve serves until stop, which lets requests finish until its context ends.
func Serve(l net.Listener, handler http.Handler, log *slog.Logger) (stop func(context.Context)) {
	return start(newServer(handler, log), l)
}

// start runs server on l, and returns the function that shuts it down.
func start(server *http.Server, l net.Listener) (stop func(context.Context)) {
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		_ = server.Serve(l) // it retries temporary errors, and returns when the server is closed
	}()
	return func(ctx context.Context) {
		if server.Shutdown(ctx) != nil {
			_ = server.Close()
		}
		<-stopped
	}
}

func newServer(handler http.Handler, log *slog.Logger) *http.Server {
	return &http.Server{
		Handler: handler, ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderBytes,
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
}

// Linger sends a refusal that has been written whole, and then reads on for a moment.
// Closing at once would reset a caller that is still sending, before it has read the refusal.
func Linger(w http.ResponseWriter, r *http.Request) {
	control := http.NewResponseController(w)
	_ = control.EnableFullDuplex()
	if control.Flush() == nil && control.SetReadDeadline(time.Now().Add(lingerTime)) == nil {
		_, _ = io.Copy(io.Discard, r.Body)
	}
}
