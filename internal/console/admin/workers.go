package admin

import (
	"net/http"
	"time"

	"github.com/tenon-faas/tenon/internal/base/apierror"
)

// WorkersRoute is the pattern of [Workers].
const WorkersRoute = "GET /workers"

// WorkerGroup is the workers of one language, and the demand for them.
type WorkerGroup struct {
	Language string `json:"language"`
	// Functions counts the functions that would run in these workers.
	Functions int `json:"functions"`
	// Waiting counts the starts that wait for a worker with room.
	Waiting int `json:"waiting"`
	// Fallbacks counts the starts that have needed a pod for want of a worker, since this leader began.
	Fallbacks int64    `json:"fallbacks"`
	Workers   []Worker `json:"workers"`
}

// Worker is one worker's pod, with its last report. Memory is in bytes.
type Worker struct {
	Name      string    `json:"name"`
	Node      string    `json:"node"`
	CreatedAt time.Time `json:"created_at"`
	// State is starting, ready, draining or failing. Problem says why a worker is failing.
	State        string `json:"state"`
	Problem      string `json:"problem,omitempty"`
	Instances    int    `json:"instances"`
	MaxInstances int    `json:"max_instances"`
	Paused       int    `json:"paused"`
	Memory       int64  `json:"memory"`
	MaxMemory    int64  `json:"max_memory"`
}

// Instances counts the instances in all of the group's workers.
func (g WorkerGroup) Instances() (n int) {
	for _, w := range g.Workers {
		n += w.Instances
	}
	return n
}

// Count returns how many of the group's workers are in a state.
func (g WorkerGroup) Count(state string) (n int) {
	for _, w := range g.Workers {
		if w.State == state {
			n++
		}
	}
	return n
}

// Workers returns a group for each language that has a worker or a use for one. Only the leader knows them.
type Workers func() (groups []WorkerGroup, known bool)

// ServeHTTP answers with the groups.
func (workers Workers) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	groups, known := workers()
	if !known {
		apierror.New(http.StatusServiceUnavailable, "only the leading controller knows the workers; "+
			"ask the pod that holds the Lease tenon-controller").Write(w)
		return
	}
	WriteJSON(w, append([]WorkerGroup{}, groups...))
}
