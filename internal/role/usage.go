package role

import (
	"context"

	"github.com/tenon-faas/tenon/internal/router"
)

type usageParts struct{}

func (c *Controller) wireUsage(*process, *controllers) error { return nil }

// startMeter counts a router's calls until stop, which comes after the last of them.
func (r *Router) startMeter(context.Context, *process) (meter router.Meter, stop func(), err error) {
	return nil, func() {}, nil
}
