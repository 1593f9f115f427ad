package role

import (
	"github.com/tenon-faas/tenon/internal/router"
	"github.com/tenon-faas/tenon/internal/stream"
)

func (*Router) newAsync(*process, *stream.Conn) router.Async { return nil }

func (*Controller) wireDelivery(*process, *controllers) {}
