package cluster

import (
	"cmp"
	"context"
	"net/http"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/base/datadir"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/base/pki"
	"github.com/tenon-faas/tenon/internal/console/admin"
	"github.com/tenon-faas/tenon/internal/console/records"
	"github.com/tenon-faas/tenon/internal/record/logs"
	"github.com/tenon-faas/tenon/internal/store/blobs"
	"github.com/tenon-faas/tenon/internal/store/stream"
)

const storageGrace = 20 * time.Second

// Storage is what the flags of `tenon storage` set.
type Storage struct {
	Common
	DataDir                             string
	ListenAddr, ForwardAddr, StreamAddr string
	Archives                            blobs.Settings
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
	reserve, err := datadir.OpenReserve(dir.Scratch())
	if err != nil {
		return err
	}
	defer reserve.Close()
	defer lifecycle.Start(ctx, reserve.Run)()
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
	bucket, err := s.Archives.Open(ctx, dir)
	if err != nil {
		return lifecycle.UnlessCancelled(ctx, err)
	}
	defer bucket.Close()
	bucket.Measure(p.metrics)
	archives := blobs.NewKeeper(bucket, blobs.ClusterNames{Cluster: cluster}, s.Archives.Retention, s.Log)
	var streams atomic.Pointer[stream.Server]
	var backups recordsRoute
	stopAdmin, err := p.serveAdmin(nil, func(mux *http.ServeMux, status *admin.Server) {
		status.Ready = func() error { return cmp.Or(p.ready.check(), checkWritable(dir, streams.Load())) }
		// The pod's probe asks here. With a full disk it must stay in its Service, for downloads, deletes and sessions.
		mux.HandleFunc("GET /servingz", func(w http.ResponseWriter, _ *http.Request) {
			if err := p.ready.check(); err != nil {
				http.Error(w, err.Error(), http.StatusServiceUnavailable)
			}
		})
		mux.Handle(blobs.Path, status.OperatorOnly(archives))
		mux.Handle(records.Path, status.OperatorOnly(&backups))
	})
	if err != nil {
		return err
	}
	defer stopAdmin()

	var jammed <-chan struct{}
	if s.Streams.URL == "" {
		clients := p.identity.Server(stream.Protocol, pki.Controller, pki.Console, pki.Router)
		own, err := stream.ListenWithReserve(dir.Path("streams"), s.StreamAddr, clients, reserve, s.Log)
		if err != nil {
			return err
		}
		defer own.Close()
		streams.Store(own)
		jammed = own.Jammed()
	}
	conn, err := backups.open(streams.Load(), s.Streams, s.Log)
	if err != nil {
		return err
	}
	defer conn.Close()
	stopAPI, err := p.serveRoles(s.ListenAddr, archives.ForRoles(), pki.Controller, pki.Console)
	if err != nil {
		return err
	}
	defer stopWithin(storageGrace, stopAPI)
	forwarded := http.NewServeMux()
	forwarded.Handle(blobs.Path, archives)
	forwarded.Handle(records.Path, &backups)
	stopForward, err := p.serve(s.ForwardAddr, forwarded)
	if err != nil {
		return err
	}
	defer stopWithin(storageGrace, stopForward)

	// Archives are served from here on: only pruning needs the API server.
	stopWatches, err := p.connect(ctx, config, rbac.Storage, cluster)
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

// checkWritable returns why uploads or streams are refused. streams is nil if they are on the operator's NATS.
func checkWritable(dir *datadir.Dir, streams *stream.Server) error {
	if err := datadir.CheckTenantRoom(dir.Path()); err != nil || streams == nil {
		return err
	}
	return streams.Ready()
}
