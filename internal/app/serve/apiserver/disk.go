package apiserver

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/server/v3/embed"
	etcddir "go.etcd.io/etcd/server/v3/storage/datadir"
	"k8s.io/apiextensions-apiserver/pkg/apiserver"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/tenon-faas/tenon/internal/base/datadir"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
)

const (
	// preallocated is how much is allocated past the end of the database, for the writes that etcd has already
	// accepted.
	preallocated = 32 << 20
	// reserveHeader carries [datadir.WithReserve] to the server.
	reserveHeader = "X-Tenon-Use-Reserve"
)

// spaceLimit decides which writes etcd is given.
//
// etcd ends the whole process when a write of its own fails, and past its own quota it takes nothing but deletes,
// which is too little to suspend a tenant. So that quota is off, ordinary writes stop well before the disk is full or
// at maxBytes, and essential ones go on.
type spaceLimit struct {
	etcd     *embed.Etcd
	maxBytes int64
	reserve  *datadir.Reserve
	// started is set once the server has made the writes that it needs to start.
	started atomic.Bool
}

func (l *spaceLimit) databaseIsFull() bool { return l.etcd.Server.Backend().SizeInUse() > l.maxBytes }

// check returns why ordinary writes are refused, or nil.
func (l *spaceLimit) check() error {
	if l.databaseIsFull() {
		return fmt.Errorf("the database is full: its objects take over %d MiB; delete some", l.maxBytes>>20)
	}
	return datadir.CheckFree(l.etcd.Config().Dir, datadir.APIFloor)
}

func (l *spaceLimit) ensureFree() error { return l.reserve.EnsureFree(l.etcd.Config().Dir) }

// isEssential reports whether a write must work on a full disk: a delete, a change to a Namespace (by which a tenant
// is suspended and removed), or one that is marked with [datadir.WithReserve].
func isEssential(r *http.Request) bool {
	info, known := request.RequestInfoFrom(r.Context())
	changesNamespace := known && info.APIGroup == "" && info.Resource == "namespaces" && r.Method != http.MethodPost
	return r.Method == http.MethodDelete || changesNamespace || r.Header.Get(reserveHeader) != ""
}

// guard refuses the writes that there is no space for.
func (l *spaceLimit) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var err error
		switch {
		case r.Method == http.MethodGet, r.Method == http.MethodHead:
		case isEssential(r), !l.started.Load():
			err = l.ensureFree()
		default:
			err = l.check()
		}
		if err == nil {
			next.ServeHTTP(w, r)
			return
		}
		refused := apierrors.NewServiceUnavailable(err.Error())
		refused.ErrStatus.Details = &metav1.StatusDetails{Causes: []metav1.StatusCause{{Type: datadir.CauseDiskFull}}}
		responsewriters.ErrorNegotiated(refused, apiserver.Codecs, schema.GroupVersion{}, w, r)
	})
}

// reserveTransport marks the requests whose context may use the reserve.
type reserveTransport struct{ next http.RoundTripper }

func (t reserveTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	if datadir.MayUseReserve(r.Context()) {
		r = r.Clone(r.Context())
		r.Header.Set(reserveHeader, "true")
	}
	return t.next.RoundTrip(r)
}

// WrappedRoundTripper lets client-go reach the transport below, to close its connections.
func (t reserveTransport) WrappedRoundTripper() http.RoundTripper { return t.next }

// preallocate keeps disk blocks allocated for the database's file as that grows, until ctx ends. The file is sparse,
// and a commit that had to fill a hole on a full disk would end the process.
func preallocate(ctx context.Context, e *embed.Etcd, log *slog.Logger) {
	covered := int64(-1) // the size for which blocks were last allocated
	for more := true; more; more = lifecycle.Sleep(ctx, time.Second) {
		size := e.Server.Backend().Size()
		// On a disk that is nearly full it would take the space that essential writes have been given.
		if size == covered || datadir.CheckFree(e.Config().Dir, 2*preallocated) != nil {
			continue
		}
		if err := allocateBlocks(etcddir.ToBackendFileName(e.Config().Dir), size+preallocated); err != nil {
			log.Debug("no room was set aside for etcd", "error", err)
		}
		covered = size
	}
}
