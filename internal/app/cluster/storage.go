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
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/base/datadir"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/base/pki"
	"github.com/tenon-faas/tenon/internal/console/records"
	"github.com/tenon-faas/tenon/internal/record/logs"
	"github.com/tenon-faas/tenon/internal/store/blobs"
	"github.com/tenon-faas/tenon/internal/store/stream"
)

// storageGrace is how long uploads and downloads may go on after a signal to stop.
const storageGrace = 20 * time.Second

// Storage is what the flags of `tenon storage` set.
type Storage struct {
	Common
	DataDir string
	// ListenAddr serves archives to the other roles, ForwardAddr to kubectl port-forward, and StreamAddr is
	// JetStream's.
	ListenAddr, ForwardAddr, StreamAddr string

	Archives blobs.Settings
	Streams  stream.Settings
	Logs     logs.Settings
}

// Run serves the archives, and JetStream unless the operator has a NATS, until ctx ends.
func (s *Storage) Run(ctx context.Context) error {
	if err := requireLoopback("--forward-addr", s.ForwardAddr); err != nil {
		return err
	}
	p, err := s.newProcess(pki.Storage)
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
	conn, err := kube.Connect(config)
	if err != nil {
		return err
	}
	names := blobs.ClusterNames{
		Client:   conn.Client,
		Packages: kube.Watch(conn, &fissionv1.Package{}, "", metav1.ListOptions{}),
		Settings: kube.Watch(conn, &tenonv1.FunctionSettings{}, "", metav1.ListOptions{}),
		Versions: kube.Watch(conn, &fissionv1.FunctionVersion{}, "", metav1.ListOptions{}),
	}
	bucket, err := s.Archives.Open(ctx, dir)
	if err != nil {
		return lifecycle.UnlessCancelled(ctx, err)
	}
	defer bucket.Close()
	bucket.Measure(p.metrics)
	archives := blobs.NewStore(bucket, names, s.Archives.Retention, s.Log)

	var streams storageStreams
	stopAdmin, err := p.serveAdmin(storageAdmin(p, dir, archives, &streams))
	if err != nil {
		return err
	}
	defer stopAdmin()
	jammed, closeStreams, err := streams.open(s, p, dir, reserve)
	if err != nil {
		return err
	}
	defer closeStreams()
	stopRoles, err := p.serveRoles(s.ListenAddr, archives.ForRoles(), pki.Controller, pki.Console)
	if err != nil {
		return err
	}
	defer lifecycle.StopWithin(storageGrace, stopRoles)
	forwarded := http.NewServeMux()
	forwarded.Handle(blobs.Path, archives)
	forwarded.Handle(records.Path, &streams)
	stopForward, err := p.serve(s.ForwardAddr, forwarded)
	if err != nil {
		return err
	}
	defer lifecycle.StopWithin(storageGrace, stopForward)

	// Archives are served from here on: only pruning needs the API server.
	stopWatches, err := p.startWatches(ctx, config, rbac.Storage, conn)
	defer stopWatches()
	if err != nil {
		return lifecycle.UnlessCancelled(ctx, err)
	}
	defer lifecycle.Start(ctx, archives.Run)()
	p.ready.setReady()
	s.Log.Info("serving")
	select {
	case <-ctx.Done():
	case <-jammed:
		err = stream.ErrStuck
	}
	p.ready.setWaiting("shutting down")
	return err
}

// storageAdmin returns the routes of storage's admin listener.
func storageAdmin(p *process, dir *datadir.Dir, archives http.Handler, streams *storageStreams) http.Handler {
	ready := func() error { return cmp.Or(p.ready.check(), datadir.CheckTenantSpace(dir.Path()), streams.ready()) }
	mux, status := p.newAdmin(nil, nil, ready)
	// The pod's probe asks here, and not at /readyz. With a full disk storage must stay in its Service, for
	// downloads, deletes and sessions.
	mux.HandleFunc("GET /servingz", func(w http.ResponseWriter, _ *http.Request) {
		if err := p.ready.check(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	})
	mux.Handle(blobs.Path, status.OperatorOnly(archives))
	mux.Handle(records.Path, status.OperatorOnly(streams))
	return mux
}

// storageStreams is JetStream as storage's listeners see it. The admin listener answers before JetStream has
// started, so both fields are nil until open has got that far.
type storageStreams struct {
	// embedded stays nil if the streams are on the operator's NATS.
	embedded atomic.Pointer[stream.Server]
	backups  atomic.Pointer[records.Server]
}

// open connects to the operator's NATS, or else starts JetStream for the other roles. jammed is closed if that
// JetStream can go on only after a restart.
func (st *storageStreams) open(
	s *Storage, p *process, dir *datadir.Dir, reserve *datadir.Reserve,
) (jammed <-chan struct{}, stop func(), err error) {
	if s.Streams.URL != "" {
		conn, err := s.Streams.Dial()
		if err != nil {
			return nil, nil, err
		}
		st.backups.Store(records.NewServer(conn, s.Log))
		return nil, func() { _ = conn.Close() }, nil
	}
	clients := p.identity.Server(stream.Protocol, pki.Controller, pki.Console, pki.Router)
	server, err := stream.ListenWithReserve(dir.Path("streams"), s.StreamAddr, clients, reserve, s.Log)
	if err != nil {
		return nil, nil, err
	}
	st.embedded.Store(server)
	conn := server.Connect()
	st.backups.Store(records.NewServer(conn, s.Log))
	stop = func() {
		_ = conn.Close()
		server.Close()
	}
	return server.Stuck(), stop, nil
}

// ready returns why the JetStream in this process refuses writes, or nil.
func (st *storageStreams) ready() error {
	if server := st.embedded.Load(); server != nil {
		return server.Ready()
	}
	return nil
}

// ServeHTTP serves exports and imports of what the streams hold.
func (st *storageStreams) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	server := st.backups.Load()
	if server == nil {
		apierror.New(http.StatusServiceUnavailable, "storage is starting; try again in a moment").Write(w)
		return
	}
	server.ServeHTTP(w, r)
}
