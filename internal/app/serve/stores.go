package serve

import (
	"context"
	"errors"

	"github.com/tenon-faas/tenon/internal/store/blobs"
	"github.com/tenon-faas/tenon/internal/store/stream"
)

// stores hold the state that is not in the Kubernetes API.
type stores struct {
	bucket  *blobs.Archives
	streams *stream.Conn
	// jetStream is the server in this process. It is nil if the operator has a NATS of their own.
	jetStream *stream.Server
}

func (h *host) openStores(ctx context.Context) (*stores, error) {
	bucket, err := h.cfg.Archives.Open(ctx, h.dir)
	if err != nil {
		return nil, err
	}
	streams, jetStream, err := h.openStreams()
	if err != nil {
		return nil, errors.Join(err, bucket.Close())
	}
	return &stores{bucket: bucket, streams: streams, jetStream: jetStream}, nil
}

// openStreams connects to the operator's NATS, or else starts JetStream in this process and returns that too.
func (h *host) openStreams() (*stream.Conn, *stream.Server, error) {
	if err := h.cfg.Logs.Check(); err != nil {
		return nil, nil, err
	}
	if h.cfg.Streams.URL != "" {
		conn, err := h.cfg.Streams.Dial()
		return conn, nil, err
	}
	jetStream, err := stream.EmbedIn(h.dir, h.reserve, h.cfg.Log)
	if err != nil {
		return nil, nil, err
	}
	return jetStream.Connect(), jetStream, nil
}

// ready returns why the JetStream in this process refuses writes, or nil.
func (s *stores) ready() error {
	if s.jetStream == nil {
		return nil
	}
	return s.jetStream.Ready()
}

func (s *stores) close() error {
	err := s.streams.Close()
	if s.jetStream != nil {
		s.jetStream.Close()
	}
	return errors.Join(err, s.bucket.Close())
}
