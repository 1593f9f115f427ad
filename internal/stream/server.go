package stream

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"golang.org/x/time/rate"

	"github.com/tenon-faas/tenon/internal/lifecycle"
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
	// After a failed write, the disk is tried every revivePause, until it takes leastRoom.
	revivePause, leastRoom = 500 * time.Millisecond, 1 << 20
)

// Server is Tenon's own JetStream.
//
// A stream of NATS's that has failed one write takes no other until the server starts again. So
// this one stops at the first failure, and starts when the disk takes writes. To clients it is away.
type Server struct {
	opts *server.Options
	log  *slog.Logger
	// running is nil while the disk takes no writes.
	running atomic.Pointer[server.Server]
	// failed is rung by a write that has failed.
	failed chan struct{}
	stop   func()
}

// Embed starts a server that has no port, with its files in dir.
func Embed(dir string, log *slog.Logger) (*Server, error) {
	return start(&server.Options{StoreDir: dir, DontListen: true}, log)
}

// Listen starts a server, with its files in dir, for the clients that config admits.
func Listen(dir, address string, config *tls.Config, log *slog.Logger) (*Server, error) {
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
	return start(opts, log)
}

func start(opts *server.Options, log *slog.Logger) (*Server, error) {
	opts.NoSigs = true
	opts.SyncAlways = true // what is acknowledged outlasts a power cut. The server has no such setting for one stream
	opts.JetStream, opts.JetStreamMaxStore, opts.JetStreamMaxMemory = true, maxStore, maxMemory
	s := &Server{opts: opts, log: log, failed: make(chan struct{}, 1)}
	if err := tryDisk(opts.StoreDir); errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, syscall.EFBIG) {
		s.failed <- struct{}{} // NATS would start without the streams that it cannot write to
	} else if err := s.launch(); err != nil {
		return nil, err
	}
	s.stop = lifecycle.Start(context.Background(), s.supervise)
	return s, nil
}

func (s *Server) launch() error {
	nats, err := server.NewServer(s.opts.Clone())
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

// shutDown takes nil too.
func shutDown(nats *server.Server) {
	if nats != nil {
		nats.Shutdown()
		nats.WaitForShutdown()
	}
}

func (s *Server) supervise(ctx context.Context) {
	defer func() { shutDown(s.running.Swap(nil)) }()
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.failed:
		}
		shutDown(s.running.Swap(nil))
		if !s.revive(ctx) {
			return
		}
		s.log.Info("JetStream is back, since its disk takes writes again")
	}
}

// revive reports false if ctx has ended first.
func (s *Server) revive(ctx context.Context) bool {
	warnings := rate.Sometimes{Interval: time.Minute}
	for lifecycle.Sleep(ctx, revivePause) {
		select {
		case <-s.failed: // the last server's, as it stopped
		default:
		}
		err := tryDisk(s.opts.StoreDir)
		if err == nil {
			err = s.launch()
		}
		if err == nil {
			return true
		}
		warnings.Do(func() { s.log.Warn("JetStream is stopped until its disk takes writes; make room there", "error", err) })
	}
	return false
}

// tryDisk writes a file that has no name.
func tryDisk(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(dir, "room")
	if err != nil {
		return err
	}
	if err = os.Remove(file.Name()); err == nil {
		_, err = file.Write(make([]byte, leastRoom))
	}
	return errors.Join(err, file.Sync(), file.Close())
}

// Addr returns the address of a server that listens, and runs.
func (s *Server) Addr() string { return s.running.Load().Addr().String() }

// InProcessConn connects to the server that runs now.
func (s *Server) InProcessConn() (net.Conn, error) {
	if nats := s.running.Load(); nats != nil {
		return nats.InProcessConn()
	}
	return nil, errors.New("it is stopped until its disk takes writes")
}

// Close returns when all that was stored is on the disk.
func (s *Server) Close() { s.stop() }

// serverLog keeps the server's chatter out of the log, and its failures from ending the process.
type serverLog struct {
	log    *slog.Logger
	failed chan<- struct{}
	fatal  atomic.Pointer[string]
}

func (l *serverLog) Fatalf(format string, args ...any) {
	l.fatal.CompareAndSwap(nil, new(fmt.Sprintf(format, args...)))
	l.Warnf(format, args...)
}

// Errorf is the only word that the server gives of a stream that has stopped taking writes.
func (l *serverLog) Errorf(format string, args ...any) {
	if l.Warnf(format, args...); strings.Contains(strings.ToLower(fmt.Sprintf(format, args...)), "critical write error") {
		select {
		case l.failed <- struct{}{}:
		default:
		}
	}
}

func (l *serverLog) Warnf(format string, args ...any) {
	l.log.Warn("JetStream", "says", fmt.Sprintf(format, args...))
}

func (l *serverLog) Noticef(format string, args ...any) {
	l.log.Debug("JetStream", "says", fmt.Sprintf(format, args...))
}

func (*serverLog) Debugf(string, ...any) {}

func (*serverLog) Tracef(string, ...any) {}
