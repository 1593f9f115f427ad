package role

import (
	"context"
	"net/http"
	"time"

	"github.com/tenon-faas/tenon/internal/admin"
	"github.com/tenon-faas/tenon/internal/datadir"
	"github.com/tenon-faas/tenon/internal/logs"
	"github.com/tenon-faas/tenon/internal/pki"
	"github.com/tenon-faas/tenon/internal/storage"
	"github.com/tenon-faas/tenon/internal/stream"
)

const storageGrace = 20 * time.Second

// Storage is what the flags of `tenon storage` set.
type Storage struct {
	Common
	DataDir                             string
	ListenAddr, ForwardAddr, StreamAddr string
	Archives                            storage.Settings
	Streams                             stream.Settings
	Logs                                logs.Settings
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
	stopStreams, err := s.serveStreams(ctx, p, dir.Path("streams"))
	if err != nil {
		return err
	}
	defer stopStreams()
	stopAPI, err := p.serveRoles(s.ListenAddr, api, pki.Controller, pki.Console)
	if err != nil {
		return err
	}
	defer stopWithin(storageGrace, stopAPI)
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
