package serve

import (
	"context"

	"github.com/tenon-faas/tenon/internal/logs"
	"github.com/tenon-faas/tenon/internal/stream"
)

type logParts struct {
	streams *stream.Conn
	logs    *logs.Store
}

func (s *server) wireLogs(_ context.Context, r *roles) error {
	if err := s.cfg.Logs.Check(); err != nil {
		return err
	}
	conn, err := s.openStreams(r)
	if err != nil {
		return err
	}
	r.streams, r.logs = conn, logs.New(conn, s.cfg.Logs, s.cfg.Log)
	r.backend.Logs = r.logs
	r.background, r.closers = append(r.background, r.logs.Run), append(r.closers, conn.Close)
	return nil
}

// openStreams runs JetStream in this process, unless the operator has one.
func (s *server) openStreams(r *roles) (*stream.Conn, error) {
	if s.cfg.Streams.URL != "" {
		return s.cfg.Streams.Dial()
	}
	own, err := stream.Embed(s.dir.Path("streams"), s.cfg.Log)
	if err != nil {
		return nil, err
	}
	r.closers = append(r.closers, func() error { own.Close(); return nil })
	return own.Connect(), nil
}
