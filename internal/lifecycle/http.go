package lifecycle

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"time"
)

const (
	headerTimeout  = 30 * time.Second
	idleTimeout    = 10 * time.Minute
	maxHeaderBytes = 64 << 10
)

// ServeHTTP serves until stop, which lets requests finish until its context ends.
func ServeHTTP(l net.Listener, handler http.Handler, log *slog.Logger) (stop func(context.Context)) {
	server := &http.Server{
		Handler: handler, ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderBytes,
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	go func() { _ = server.Serve(l) }() // it retries what can pass, and ends when closed
	return func(ctx context.Context) {
		if server.Shutdown(ctx) != nil {
			_ = server.Close()
		}
	}
}
