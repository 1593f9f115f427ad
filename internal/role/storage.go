package role

import (
	"context"
	"net/http"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/admin"
	"github.com/tenon-faas/tenon/internal/datadir"
	"github.com/tenon-faas/tenon/internal/kube"
	"github.com/tenon-faas/tenon/internal/lifecycle"
	"github.com/tenon-faas/tenon/internal/logs"
	"github.com/tenon-faas/tenon/internal/permission"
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
	config, err := p.apiConfig()
	if err != nil {
		return err
	}
	cluster, err := kube.Connect(config)
	if err != nil {
		return err
	}
	cluster.Packages = kube.Watch(cluster, &fissionv1.Package{}, "", metav1.ListOptions{})
	cluster.Settings = kube.Watch(cluster, &tenonv1.FunctionSettings{}, "", metav1.ListOptions{})
	blobs, err := s.Archives.Open(ctx, dir)
	if err != nil {
		return lifecycle.UnlessCancelled(ctx, err)
	}
	defer blobs.Close()
	blobs.Measure(p.metrics)
	archives := storage.NewKeeper(blobs, storage.ClusterNames{Cluster: cluster}, s.Archives.Retention, s.Log)
	stopAdmin, err := p.serveAdmin(nil, func(mux *http.ServeMux, status *admin.Server) {
		mux.Handle(storage.Path, status.OperatorOnly(archives))
	})
	if err != nil {
		return err
	}
	defer stopAdmin()

	jammed, stopStreams, err := s.serveStreams(p, dir.Path("streams"))
	if err != nil {
		return err
	}
	defer stopStreams()
	stopAPI, err := p.serveRoles(s.ListenAddr, archives.ForRoles(), pki.Controller, pki.Console)
	if err != nil {
		return err
	}
	defer stopWithin(storageGrace, stopAPI)
	forwarded := http.NewServeMux()
	forwarded.Handle(storage.Path, archives)
	stopForward, err := p.serve(s.ForwardAddr, forwarded)
	if err != nil {
		return err
	}
	defer stopWithin(storageGrace, stopForward)

	// Archives are served from here on: only pruning needs the API server.
	stopWatches, err := p.connect(ctx, config, permission.Storage, cluster)
	defer stopWatches()
	if err != nil {
		return lifecycle.UnlessCancelled(ctx, err)
	}
	defer lifecycle.Start(ctx, archives.Run)()
	p.ready.waitFor("")
	s.Log.Info("serving")
	select {
	case <-ctx.Done():
	case <-jammed:
		err = stream.ErrJammed
	}
	p.ready.waitFor("shutting down")
	return err
}

// serveStreams runs Tenon's own JetStream in dir, unless the operator has one.
func (s *Storage) serveStreams(p *process, dir string) (jammed <-chan struct{}, stop func(), err error) {
	if s.Streams.URL != "" {
		return nil, func() {}, nil
	}
	server, err := stream.Listen(dir, s.StreamAddr, p.identity.Server(stream.Protocol, pki.Controller, pki.Console, pki.Router), s.Log)
	if err != nil {
		return nil, nil, err
	}
	return server.Jammed(), server.Close, nil
}
