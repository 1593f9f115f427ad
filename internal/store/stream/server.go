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
	// maxStore is no limit. Each stream has its own, and the server would refuse
	// one whose limit is more than the disk has free today.
	maxStore = 1 << 50
	// maxMemory is for streams without files, of which Tenon makes none.
	maxMemory = 1 << 20
)

// Server is Tenon's own JetStream.
//
// A stream of NATS's that has failed one write takes no other until the server starts again. So
// this one stops at the first failure, and starts when the disk takes writes. To clients it is away.
type Server struct {
	opts *server.Options
	log  *slog.Logger
	// Either may be nil.
	reserve *datadir.Reserve
	fence   *fence
	// running is nil while the disk takes no writes.
	running atomic.Pointer[server.Server]
	// failed is rung by a write that has failed.
	failed chan struct{}
	// jam closes jammed, when the server has outlasted patience.
	patience time.Duration
	jammed   chan struct{}
	jam      func()
	stop     func()
}

// Embed starts a server that has no port, with its files in dir.
func Embed(dir string, log *slog.Logger) (*Server, error) {
	return (&Server{opts: &server.Options{StoreDir: dir, DontListen: true}, patience: jamPatience, log: log}).start()
}

// EmbedIn is Embed in a data directory. This server works on a full disk, and is replaced if it gets stuck.
func EmbedIn(dir *datadir.Dir, reserve *datadir.Reserve, log *slog.Logger) (*Server, error) {
	return embedFenced(&fence{dir: dir.Path("streams"), links: dir.Scratch()}, reserve, replacePatience, log)
}

func embedFenced(f *fence, reserve *datadir.Reserve, patience time.Duration, log *slog.Logger) (*Server, error) {
	opts := &server.Options{StoreDir: f.dir, DontListen: true}
	return (&Server{opts: opts, reserve: reserve, fence: f, patience: patience, log: log}).start()
}

// Listen starts a server, with its files in dir, for the clients that config admits.
func Listen(dir, address string, config *tls.Config, log *slog.Logger) (*Server, error) {
	return ListenWithReserve(dir, address, config, nil, log)
}

// ListenWithReserve is Listen for a server that takes essential writes on a full disk.
func ListenWithReserve(dir, address string, config *tls.Config, reserve *datadir.Reserve, log *slog.Logger) (*Server, error) {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("the address for JetStream: %w", err)
	}
	opts := &server.Options{StoreDir: dir, Port: resolved.Port, TLSConfig: config, TLSHandshakeFirst: true, TLSTimeout: handshakeTimeout.Seconds()}
	if resolved.IP != nil {
		opts.Host = resolved.IP.String()
	}
	if opts.Port == 0 {
		opts.Port = server.RANDOM_PORT
	}
	return (&Server{opts: opts, reserve: reserve, patience: jamPatience, log: log}).start()
}

func (s *Server) start() (*Server, error) {
	opts := s.opts
	opts.NoSigs = true
	opts.SyncAlways = true // what is acknowledged outlasts a power cut. The server has no such setting for one stream
	opts.JetStream, opts.JetStreamMaxStore, opts.JetStreamMaxMemory = true, maxStore, maxMemory
	s.failed, s.jammed = make(chan struct{}, 1), make(chan struct{})
	s.jam = sync.OnceFunc(func() { close(s.jammed) })
	if err := s.launch(); err != nil {
		if !saysNoRoom(err.Error()) {
			return nil, err
		}
		ring(s.failed)
	}
	s.stop = lifecycle.Start(context.Background(), s.supervise, s.tellRoom)
	return s, nil
}

func (s *Server) launch() error {
	_ = s.reserve.MakeRoom(filepath.Dir(s.opts.StoreDir)) // the trial tells whether it is enough
	if err := tryDisk(s.opts.StoreDir); err != nil {
		return err
	}
	return s.startNATS()
}

func (s *Server) startNATS() (err error) {
	opts := s.opts.Clone()
	if s.fence != nil {
		if opts.StoreDir, err = s.fence.storeDir(); err != nil {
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

// ring does not wait, since a bell that has been rung stays so.
func ring(bell chan<- struct{}) {
	select {
	case bell <- struct{}{}:
	default:
	}
}

// shutDown takes nil too.
func shutDown(nats *server.Server) {
	if nats != nil {
		nats.Shutdown()
		nats.WaitForShutdown()
	}
}

// Addr returns the address of a server that listens, and runs.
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

// Close returns when all that was stored is on the disk.
func (s *Server) Close() { s.stop() }
