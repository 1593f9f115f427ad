package wire

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/record/logs"
)

// Records is answered with a stream of [Record], while its own body is a stream of the numbers of those that have been
// stored. It ends an earlier such request.
//
// Lines that were not confirmed are sent again, and the log store knows them by their ID. CPU time is sent once, so a
// broken connection can lose some, and never bills any twice.
const Records = "POST /records"

// Record has either lines of a log, or CPU time.
type Record struct {
	Number uint64
	Owner  Owner
	Lines  *logs.Message `json:",omitempty"`
	// CPU is the time that each function has used since it was last reported, by name.
	CPU map[string]time.Duration `json:",omitempty"`
}

// Owner is the tenant of a [Record]. Pass is that of its [Tenant], and proves that the worker has had its instances.
type Owner struct {
	Name string
	UID  types.UID
	Pass string
}
