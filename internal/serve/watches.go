package serve

import "github.com/tenon-faas/tenon/internal/router"

type canaryParts struct{ outcomes router.Outcomes }

func (*server) wireOutcomes(*roles) {}

func (*server) wireWatches(*roles) {}
