package cluster

import (
	"log/slog"
	"net/http"
	"sync/atomic"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/console/records"
	"github.com/tenon-faas/tenon/internal/store/stream"
)

// recordsRoute serves exports and imports of what the streams hold. Storage listens before its JetStream has
// started, and until then the route answers 503.
type recordsRoute struct {
	server atomic.Pointer[records.Server]
}

// open connects to storage's own JetStream, or to the operator's if own is nil.
func (r *recordsRoute) open(own *stream.Server, settings stream.Settings, log *slog.Logger) (*stream.Conn, error) {
	connect := settings.Dial
	if own != nil {
		connect = func() (*stream.Conn, error) { return own.Connect(), nil }
	}
	conn, err := connect()
	if err == nil {
		r.server.Store(records.NewServer(conn, log))
	}
	return conn, err
}

func (r *recordsRoute) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	server := r.server.Load()
	if server == nil {
		apierror.New(http.StatusServiceUnavailable, "storage is starting; try again in a moment").Write(w)
		return
	}
	server.ServeHTTP(w, req)
}
