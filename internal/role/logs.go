package role

import "context"

// serveStreams runs Tenon's own JetStream in dir, unless the operator has one.
func (s *Storage) serveStreams(_ context.Context, _ *process, _ string) (stop func(), err error) {
	return func() {}, nil
}

func (c *Controller) wireLogs(*process, *controllers) error { return nil }
