package role

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"time"

	"github.com/tenon-faas/tenon/internal/admin"
	"github.com/tenon-faas/tenon/internal/datadir"
	"github.com/tenon-faas/tenon/internal/lifecycle"
	"github.com/tenon-faas/tenon/internal/pki"
	"github.com/tenon-faas/tenon/internal/storage"
)

const storageGrace = 20 * time.Second

// Storage is what the flags of `tenon storage` set.
type Storage struct {
	Common
	DataDir                 string
	ListenAddr, ForwardAddr string
}

// Run serves the archives until ctx ends.
func (s *Storage) Run(ctx context.Context) error {
	if err := onLoopback("--forward-addr", s.ForwardAddr); err != nil {
		return err
	}
	p, err := s.open(pki.Storage)
	if err != nil {
		return err
	}
	dir, err := datadir.Open(s.DataDir)
	if err != nil {
		return err
	}
	defer dir.Close()
	archives, err := storage.OpenDir(dir.Path("blobs"))
	if err != nil {
		return err
	}
	defer archives.Close()
	stopAdmin, err := p.serveAdmin(nil, func(mux *http.ServeMux, status *admin.Server) {
		mux.Handle(storage.Path, status.OperatorOnly(archives))
	})
	if err != nil {
		return err
	}
	defer stopAdmin()

	api := http.NewServeMux()
	api.Handle(storage.Path, archives)
	listener, err := net.Listen("tcp", s.ListenAddr)
	if err != nil {
		return err
	}
	defer stopWithin(storageGrace, lifecycle.ServeHTTP(tls.NewListener(listener, p.identity.Server(storage.Protocol, pki.Controller)), api, s.Log))
	stopForward, err := p.serve(s.ForwardAddr, api)
	if err != nil {
		return err
	}
	defer stopWithin(storageGrace, stopForward)
	p.ready.waitFor("")
	s.Log.Info("serving")
	<-ctx.Done()
	p.ready.waitFor("shutting down")
	return nil
}
