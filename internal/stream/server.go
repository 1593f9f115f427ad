package stream

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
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
type Server struct{ nats *server.Server }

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
	nats, err := server.NewServer(opts)
	if err != nil {
		return nil, err
	}
	logger := &serverLog{log: log}
	nats.SetLogger(logger, false, false)
	nats.Start()
	s := &Server{nats}
	if fatal := logger.fatal.Load(); fatal != nil {
		s.Close()
		return nil, fmt.Errorf("start JetStream in %s: %s", opts.StoreDir, *fatal)
	}
	if !nats.ReadyForConnections(handshakeTimeout) {
		s.Close()
		return nil, errors.New("JetStream has started, but takes no connections")
	}
	return s, nil
}

// Addr returns the address of a server that listens.
func (s *Server) Addr() string { return s.nats.Addr().String() }

// Close returns when all that was stored is on the disk.
func (s *Server) Close() {
	s.nats.Shutdown()
	s.nats.WaitForShutdown()
}

// serverLog keeps the server's chatter out of the log, and its failures from ending the process.
type serverLog struct {
	log   *slog.Logger
	fatal atomic.Pointer[string]
}

func (l *serverLog) Fatalf(format string, args ...any) {
	l.fatal.CompareAndSwap(nil, new(fmt.Sprintf(format, args...)))
	l.Warnf(format, args...)
}

func (l *serverLog) Errorf(format string, args ...any) { l.Warnf(format, args...) }

func (l *serverLog) Warnf(format string, args ...any) {
	l.log.Warn("JetStream", "says", fmt.Sprintf(format, args...))
}

func (l *serverLog) Noticef(format string, args ...any) {
	l.log.Debug("JetStream", "says", fmt.Sprintf(format, args...))
}

func (*serverLog) Debugf(string, ...any) {}

func (*serverLog) Tracef(string, ...any) {}
