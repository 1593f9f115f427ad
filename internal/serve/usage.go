package serve

import "github.com/tenon-faas/tenon/internal/router"

type usageParts struct{ meter router.Meter }

func (s *server) wireUsage(*roles) error { return nil }
