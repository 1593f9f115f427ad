package embedded

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"go.etcd.io/etcd/server/v3/embed"
	etcddir "go.etcd.io/etcd/server/v3/storage/datadir"
	"k8s.io/apiextensions-apiserver/pkg/apiserver"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"

	"github.com/tenon-faas/tenon/internal/datadir"
	"github.com/tenon-faas/tenon/internal/lifecycle"
)

// etcd ends the whole process when a write of its own fails. So it is given none while the
// disk is nearly full, and has room set aside for those that it has already taken.
const (
	// leastRoom is two segments of etcd's log.
	leastRoom = 128 << 20
	// reserve is set aside past the end of the database.
	reserve = 32 << 20
)

// withRoom refuses writes while the disk of dir is nearly full.
func withRoom(next http.Handler, dir string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet && r.Method != http.MethodHead {
			if err := datadir.CheckRoom(dir, leastRoom); err != nil {
				refused := apierrors.NewServiceUnavailable(err.Error())
				refused.ErrStatus.Details = &metav1.StatusDetails{Causes: []metav1.StatusCause{{Type: datadir.CauseNoRoom}}}
				responsewriters.ErrorNegotiated(refused, apiserver.Codecs, schema.GroupVersion{}, w, r)
				return
			}
		}
		next.ServeHTTP(w, r)
	})
}

// keepReserve follows the database as it grows, until ctx ends. Its file has holes, which a commit would have to fill.
func keepReserve(ctx context.Context, e *embed.Etcd, log *slog.Logger) {
	for reserved, more := int64(-1), true; more; more = lifecycle.Sleep(ctx, time.Second) {
		if size := e.Server.Backend().Size(); size != reserved {
			if err := setAside(etcddir.ToBackendFileName(e.Config().Dir), size+reserve); err != nil {
				log.Debug("no room was set aside for etcd", "error", err)
			}
			reserved = size
		}
	}
}
