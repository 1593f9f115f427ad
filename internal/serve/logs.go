package serve

import (
	"context"

	"github.com/tenon-faas/tenon/internal/logs"
)

type logParts struct{ logs *logs.Store }

func (s *server) wireLogs(_ context.Context, r *roles) error {
	r.logs = &logs.Store{}
	return nil
}
