package host

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/executor/process"
	"github.com/tenon-faas/tenon/internal/executor/worker/wire"
	"github.com/tenon-faas/tenon/internal/record/logs"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// ownerLinger is how long a tenant stays known after its last instance, for that instance's last lines and CPU time.
const ownerLinger = 10 * time.Second

// records gathers the instances' output and CPU time for the controller.
type records struct {
	// logs and cpu are for the backend.
	logs *logs.Buffer
	cpu  *process.CPUSampler
	// The outbox answers [wire.Records].
	*recordOutbox
	stopSampler func()

	// mu guards owners, and their fields. It may be taken under the lock of logs.
	mu     sync.Mutex
	owners map[types.UID]*recordOwner
}

// recordOwner is a tenant that has instances here, or has just had one.
type recordOwner struct {
	wire.Owner
	holders int
	capped  bool
}

// newRecords returns records that must be closed.
func newRecords(log *slog.Logger) *records {
	r := &records{recordOutbox: newRecordOutbox(), owners: map[types.UID]*recordOwner{}}
	r.logs = logs.NewBuffer(r.senderFor)
	r.cpu = process.NewCPUSampler(r, log)
	r.stopSampler = lifecycle.Start(context.Background(), r.cpu.Run)
	return r
}

// close waits up to timeout for the controller to take what is left. Call it once the last sandbox is gone.
func (r *records) close(timeout time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	r.stopSampler()
	r.logs.Close(timeout)
	r.awaitEmpty(ctx)
}

// hold lets a tenant's instance be recorded. release is called once, when the instance has ended.
func (r *records) hold(t wire.Tenant) (release func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	owner := r.owners[t.UID]
	if owner == nil {
		owner = &recordOwner{}
		r.owners[t.UID] = owner
	}
	owner.Owner = wire.Owner{Name: t.Name, UID: t.UID, Pass: t.Pass}
	owner.holders++
	forget := func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		owner.holders--
		if owner.holders == 0 {
			delete(r.owners, t.UID)
		}
	}
	return func() { time.AfterFunc(ownerLinger, forget) }
}

// setCapped records whether a tenant that is held is over a monthly cap.
func (r *records) setCapped(uid types.UID, capped bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if owner := r.owners[uid]; owner != nil {
		owner.capped = capped
	}
}

// ownerOf returns the zero value for a tenant that is not known, whose records the controller then refuses.
func (r *records) ownerOf(uid types.UID) recordOwner {
	r.mu.Lock()
	defer r.mu.Unlock()
	if owner := r.owners[uid]; owner != nil {
		return *owner
	}
	return recordOwner{}
}

func (r *records) senderFor(uid types.UID) logs.Send {
	owner := r.ownerOf(uid).Owner
	return func(ctx context.Context, m logs.Message) { r.sendLines(ctx, owner, m) }
}

// Current implements [process.CPURecorder].
func (r *records) Current(t tenant.Tenant) (_ tenant.Tenant, exists bool) {
	owner := r.ownerOf(t.UID)
	t.Capped = ""
	if owner.capped {
		t.Capped = "a monthly cap is reached"
	}
	return t, owner.UID != ""
}

// Record implements [process.CPURecorder].
func (r *records) Record(t tenant.Tenant, function string, used time.Duration) {
	r.addCPU(r.ownerOf(t.UID).Owner, function, used)
}
