package role

import (
	"net/http"

	"github.com/tenon-faas/tenon/internal/router"
)

// newOutcomes may add to roles what the controller asks of a router.
func (*Router) newOutcomes(*http.ServeMux) router.Outcomes { return nil }

func (*Controller) wireWatches(*process, *controllers) {}
