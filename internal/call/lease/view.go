package lease

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/instance/agent/link"
)

// View is what a router needs to send a function's calls.
type View struct {
	Function types.UID
	// Tenant is the UID of its namespace.
	Tenant types.UID `json:",omitempty"`
	// Limit is the most calls in one instance; Target is how many make another start.
	Limit, Target         int
	OnceOnly, Specializes bool
	Instances             []link.Endpoint
	// StartedIn is how long the cold start of each took.
	StartedIn []time.Duration `json:",omitempty"`
	// Memory is each instance's limit in bytes.
	Memory int64 `json:",omitempty"`
	// Quota is the text of the ErrQuota that keeps it from having more, if one does.
	Quota string `json:",omitempty"`
}

// Demand is what one router has for one function. It stands until the next.
type Demand struct {
	Namespace, Name string
	Function        types.UID
	// Calls are in instances and have no answer yet.
	Calls int
	// Waiting calls have found Known instances full. Last numbers the newest of them.
	Waiting, Known int
	Last           uint64
	// Discard names instances that are hung or closed, and Doubt those that this router cannot reach.
	Discard, Doubt []string `json:",omitempty"`
}
