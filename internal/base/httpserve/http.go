// Package httpserve runs HTTP servers, and limits the connections and the memory that their clients can hold.
//
// [Serve] is for trusted clients. [Clients] guards one public listener, and [Group] guards many listeners with one
// budget. Neither closes a connection to make space while its handler is at work.
package httpserve

import (
	"context"
	"errors"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"time"
)

const (
	headerTimeout  = 30 * time.Second
	idleTimeout    = 10 * time.Minute
	maxHeaderBytes = 64 << 10
	acceptPause    = 20 * time.Millisecond
	// refusalDrainTime is how long the rest of a refused request is read and discarded.
	refusalDrainTime = 2 * time.Second
)

// Serve serves l in the background. stop closes l, lets running requests finish until its context ends, and then closes
// their connections.
func Serve(l net.Listener, handler http.Handler, log *slog.Logger) (stop func(context.Context)) {
	return start(newServer(handler, log), l)
}

// start runs server on l, and returns the function that shuts it down.
func start(server *http.Server, l net.Listener) (stop func(context.Context)) {
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		_ = server.Serve(retryingListener{Listener: l, log: server.ErrorLog}) // it returns when the server is closed
	}()
	return func(ctx context.Context) {
		if server.Shutdown(ctx) != nil {
			_ = server.Close()
		}
		<-stopped
	}
}

// retryingListener outlasts every error of Accept but that of a closed listener. An http.Server retries only those that
// call themselves temporary, so a moment without kernel memory would close its port for good.
type retryingListener struct {
	net.Listener
	log *log.Logger
}

func (l retryingListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err == nil || errors.Is(err, net.ErrClosed) {
			return conn, err
		}
		l.log.Printf("http: Accept error: %v", err)
		time.Sleep(acceptPause)
	}
}

func newServer(handler http.Handler, log *slog.Logger) *http.Server {
	return &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
}

// DrainAfterRefusal flushes a refusal that the handler has written in full, and then discards the request's body for a
// moment. Closing the connection at once would reset a caller that is still sending, before that caller has read the
// refusal.
func DrainAfterRefusal(w http.ResponseWriter, r *http.Request) {
	control := http.NewResponseController(w)
	_ = control.EnableFullDuplex()
	if control.Flush() == nil && control.SetReadDeadline(time.Now().Add(refusalDrainTime)) == nil {
		_, _ = io.Copy(io.Discard, r.Body)
	}
}
