package serve

import "context"

type logParts struct{}

func (s *server) wireLogs(context.Context, *roles) error { return nil }
