package serve

import (
	"cmp"
	"errors"

	"github.com/tenon-faas/tenon/internal/base/datadir"
)

// checkReady returns why the server cannot do all that it is there for, or nil.
func (s *server) checkReady() error {
	if !s.ready.Load() {
		return errors.New("starting, or shutting down")
	}
	var streams error
	if s.jetStream != nil {
		streams = s.jetStream.Ready()
	}
	return cmp.Or(datadir.CheckTenantRoom(s.dir.Path()), s.api.Ready(), streams)
}
