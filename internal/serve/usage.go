package serve

import (
	"github.com/tenon-faas/tenon/internal/router"
	"github.com/tenon-faas/tenon/internal/usage"
)

type usageParts struct {
	meter router.Meter
	usage *usage.Reader
}

func (s *server) wireUsage(r *roles) error {
	r.usage = usage.NewReader(r.streams)
	return nil
}
