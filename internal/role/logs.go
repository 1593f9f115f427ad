package role

import (
	"context"

	"github.com/tenon-faas/tenon/internal/logs"
	"github.com/tenon-faas/tenon/internal/stream"
)

// serveStreams runs Tenon's own JetStream in dir, unless the operator has one.
func (s *Storage) serveStreams(_ context.Context, _ *process, _ string) (stop func(), err error) {
	return func() {}, nil
}

func (c *Controller) wireLogs(*process, *controllers) error { return nil }

// openLogs returns at once, even while storage is away.
func (p *process) openLogs(stream.Settings, logs.Settings, string) (*logs.Store, func() error, error) {
	return &logs.Store{}, func() error { return nil }, nil
}
