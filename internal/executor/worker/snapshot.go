package worker

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/executor/worker/wire"
	"github.com/tenon-faas/tenon/internal/instance/runtimes"
)

// Snapshot is the fleet at one moment. It has a group for each language that has a worker or a use for one, in the
// order of the languages' names.
type Snapshot []Group

// Group is the workers of one language, and the demand for them.
type Group struct {
	Language runtimes.Language
	// Functions counts the functions that would run in these workers.
	Functions int
	// Waiting counts the starts that wait for a worker with room.
	Waiting int
	// Fallbacks counts the starts that no worker has taken, and that have needed a pod, since this leader began.
	Fallbacks int64
	// Workers has the oldest first. New instances favor that order, so the last is the first to run empty.
	Workers []Info
}

// Info describes one worker.
type Info struct {
	// Name and UID are those of its pod. Node is blank until the pod is scheduled.
	Name      string
	UID       types.UID
	Node      string
	CreatedAt time.Time
	// PodReady is the pod's condition. A Deployment that shrinks removes the pods without it first.
	PodReady bool
	// Deleting is set once the pod is being deleted, and so no longer counts among its Deployment's replicas.
	Deleting bool
	State    State
	// Problem says why the worker is [Failing].
	Problem string
	// Status is the worker's last report. It is zero until the worker has answered.
	Status wire.Status
	// Instances counts those that the leader has in it, with the starts that it has not answered yet.
	Instances int
}

// State says whether a worker takes new instances.
type State string

// The states of a worker.
const (
	// Starting is a worker that is on its way, for which starts wait.
	Starting State = "starting"
	// Ready takes new instances, as far as it has room.
	Ready State = "ready"
	// Draining takes none, and hands over those that it has.
	Draining State = "draining"
	// Failing cannot be scheduled, keeps crashing, is out of reach, or cannot isolate instances.
	Failing State = "failing"
)
