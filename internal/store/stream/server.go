package stream

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/tenon-faas/tenon/internal/base/datadir"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
)

// Protocol is the name in ALPN.
const Protocol = "nats"

const (
	// handshakeTimeout bounds the start of a connection, at both ends.
	handshakeTimeout = 10 * time.Second
	// maxStore is so large as to be no limit. Each stream has its own limit. By default the server would refuse a
	// stream whose limit is more than the disk has free today.
	maxStore = 1 << 50
	// maxMemory is for streams without files, of which Tenon makes none.
	maxMemory = 1 << 20
)

// Server is Tenon's own JetStream.
//
// After one failed write, a NATS stream takes no more until its server restarts. So this server stops at the first
// failure, and starts again when the disk takes writes. In between, clients cannot connect.
type Server struct {
	opts *server.Options
	log  *slog.Logger
	// reserve is nil if the disk has no reserve for essential writes.
	reserve *datadir.Reserve
	// fence is nil if a stuck server cannot be replaced within the process.
	fence *fence
	// running is nil while the disk takes no writes.
	running atomic.Pointer[server.Server]
	// failed is signalled when a write has failed.
	failed chan struct{}
	// timeout is how long NATS may take to answer a probe or to stop, before it counts as stuck.
	timeout time.Duration
	// stuck is closed, by markStuck, when NATS is stuck and cannot be replaced.
	stuck     chan struct{}
	markStuck func()
	stop      func()
}

// Embed starts a server that has no port, with its files in dir.
func Embed(dir string, log *slog.Logger) (*Server, error) {
	opts := &server.Options{StoreDir: dir, DontListen: true}
	return (&Server{opts: opts, timeout: stuckTimeout, log: log}).start()
}

// EmbedIn is Embed in a data directory. This server works on a full disk, and is replaced if it gets stuck.
func EmbedIn(dir *datadir.Dir, reserve *datadir.Reserve, log *slog.Logger) (*Server, error) {
	return embedFenced(&fence{dir: dir.Path("streams"), links: dir.Scratch()}, reserve, replaceTimeout, log)
}

func embedFenced(f *fence, reserve *datadir.Reserve, timeout time.Duration, log *slog.Logger) (*Server, error) {
	opts := &server.Options{StoreDir: f.dir, DontListen: true}
	return (&Server{opts: opts, reserve: reserve, fence: f, timeout: timeout, log: log}).start()
}

// Listen starts a server, with its files in dir, for the clients that config admits.
func Listen(dir, address string, config *tls.Config, log *slog.Logger) (*Server, error) {
	return ListenWithReserve(dir, address, config, nil, log)
}

// ListenWithReserve is Listen for a server that takes essential writes on a full disk.
func ListenWithReserve(
	dir, address string, config *tls.Config, reserve *datadir.Reserve, log *slog.Logger,
) (*Server, error) {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("the address for JetStream: %w", err)
	}
	opts := &server.Options{
		StoreDir: dir, Port: resolved.Port,
		TLSConfig: config, TLSHandshakeFirst: true, TLSTimeout: handshakeTimeout.Seconds(),
	}
	if resolved.IP != nil {
		opts.Host = resolved.IP.String()
	}
	if opts.Port == 0 {
		opts.Port = server.RANDOM_PORT
	}
	return (&Server{opts: opts, reserve: reserve, timeout: stuckTimeout, log: log}).start()
}

func (s *Server) start() (*Server, error) {
	opts := s.opts
	opts.NoSigs = true
	// Whatever is acknowledged must survive a power cut. NATS has no such setting for a single stream.
	opts.SyncAlways = true
	opts.JetStream = true
	opts.JetStreamMaxStore = maxStore
	opts.JetStreamMaxMemory = maxMemory
	s.failed = make(chan struct{}, 1)
	s.stuck = make(chan struct{})
	s.markStuck = sync.OnceFunc(func() { close(s.stuck) })
	if err := s.launch(); err != nil {
		if !mentionsFullDisk(err.Error()) {
			return nil, err
		}
		lifecycle.Notify(s.failed) // the supervisor starts it once the disk has free space
	}
	s.stop = lifecycle.Start(context.Background(), s.supervise, s.serveFreeSpace)
	return s, nil
}

func (s *Server) launch() error {
	_ = s.reserve.EnsureFree(filepath.Dir(s.opts.StoreDir)) // the probe shows whether that has freed enough
	if err := probeDisk(s.opts.StoreDir); err != nil {
		return err
	}
	return s.startNATS()
}

func (s *Server) startNATS() (err error) {
	opts := s.opts.Clone()
	if s.fence != nil {
		opts.StoreDir, err = s.fence.storeDir()
		if err != nil {
			return err
		}
	}
	nats, err := server.NewServer(opts)
	if err != nil {
		return err
	}
	logger := &serverLog{log: s.log, failed: s.failed}
	nats.SetLogger(logger, false, false)
	nats.Start()
	if fatal := logger.fatal.Load(); fatal != nil {
		shutDown(nats)
		return fmt.Errorf("start JetStream in %s: %s", s.opts.StoreDir, *fatal)
	}
	if !nats.ReadyForConnections(handshakeTimeout) {
		shutDown(nats)
		return errors.New("JetStream has started, but takes no connections")
	}
	if address, ok := nats.Addr().(*net.TCPAddr); ok && s.opts.Port == server.RANDOM_PORT {
		s.opts.Port = address.Port
	}
	s.running.Store(nats)
	return nil
}

// shutDown stops a NATS server and waits for it. It does nothing for nil.
func shutDown(nats *server.Server) {
	if nats != nil {
		nats.Shutdown()
		nats.WaitForShutdown()
	}
}

// Addr returns the address of a server that Listen has started. It must be called only while the server runs.
func (s *Server) Addr() string { return s.running.Load().Addr().String() }

// InProcessConn connects to the server that runs now.
func (s *Server) InProcessConn() (net.Conn, error) {
	nats := s.running.Load()
	if nats == nil {
		return nil, errStopped
	}
	conn, err := nats.InProcessConn()
	if err == nil && s.fence != nil {
		s.fence.track(conn)
	}
	return conn, err
}

// Close stops the server, and returns when all that was stored is on the disk.
func (s *Server) Close() { s.stop() }
