package role

import (
	"context"

	"github.com/tenon-faas/tenon/internal/executor/pod"
	"github.com/tenon-faas/tenon/internal/logs"
	"github.com/tenon-faas/tenon/internal/pki"
	"github.com/tenon-faas/tenon/internal/stream"
)

// serveStreams runs Tenon's own JetStream in dir, unless the operator has one.
func (s *Storage) serveStreams(_ context.Context, p *process, dir string) (stop func(), err error) {
	if s.Streams.URL != "" {
		return func() {}, nil
	}
	server, err := stream.Listen(dir, s.StreamAddr, p.identity.Server(stream.Protocol, pki.Controller, pki.Console), s.Log)
	if err != nil {
		return nil, err
	}
	return server.Close, nil
}

// openStreams returns at once, even while the server is away.
func (p *process) openStreams(settings stream.Settings, streamAddr string) (*stream.Conn, error) {
	if settings.URL != "" {
		return settings.Dial()
	}
	return stream.Dial(streamAddr, p.identity.Client(stream.Protocol, pki.Storage)), nil
}

// openLogs returns the store, and what closes its connection.
func (p *process) openLogs(streams stream.Settings, settings logs.Settings, streamAddr string) (*logs.Store, func() error, error) {
	conn, err := p.openStreams(streams, streamAddr)
	if err != nil {
		return nil, nil, err
	}
	return logs.New(conn, settings, p.Log), conn.Close, nil
}

// wireLogs has the leader copy what pods print. The connection lasts as long as the process.
func (c *Controller) wireLogs(p *process, all *controllers) error {
	if err := c.Logs.Check(); err != nil {
		return err
	}
	open, err := all.cluster.LogOpener()
	if err != nil {
		return err
	}
	store, _, err := p.openLogs(c.Streams, c.Logs, c.StreamAddr)
	if err != nil {
		return err
	}
	all.backend.Logs = pod.Logs{Store: store, Open: open, Namespaces: all.cluster.Namespaces}
	all.background = append(all.background, store.Run)
	return nil
}
