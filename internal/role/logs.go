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
	server, err := stream.Listen(dir, s.StreamAddr, p.identity.Server(stream.Protocol, pki.Controller, pki.Console, pki.Router), s.Log)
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

// wireLogs has the leader copy what pods print. The connection lasts as long as the process.
func (c *Controller) wireLogs(p *process, all *controllers) error {
	if err := c.Logs.Check(); err != nil {
		return err
	}
	open, err := all.cluster.LogOpener()
	if err != nil {
		return err
	}
	if all.streams, err = p.openStreams(c.Streams, c.StreamAddr); err != nil {
		return err
	}
	store := logs.New(all.streams, c.Logs, p.Log)
	all.backend.Logs = pod.Logs{Store: store, Open: open, Namespaces: all.cluster.Namespaces}
	all.background = append(all.background, store.Run)
	return nil
}
