package host

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/base/machine"
	"github.com/tenon-faas/tenon/internal/executor/capacity"
	"github.com/tenon-faas/tenon/internal/executor/worker/wire"
	"github.com/tenon-faas/tenon/internal/tenant/quota"
)

// errNoRoom tells the controller to try another worker.
var errNoRoom = errors.New("the worker has no room")

// The descriptors divided by routersShare are left for the routers' connections, of which `tenon serve` has none.
const routersShare = 10

// minBrakedGrowth is the bytes that must be taken between two measurements for sandboxes to be braked.
const minBrakedGrowth = 4 << 20

// sandboxes are all those of a worker.
type sandboxes interface {
	// LimitGrowth has the kernel keep them from taking more than bytes beyond what they hold now.
	LimitGrowth(bytes int64) error
	// Brake stands in for LimitGrowth where that does not work: it keeps them from growing for a moment.
	Brake()
	// LimitTasks bounds their processes and threads.
	LimitTasks(tasks int64) error
}

// room bounds the number of a worker's sandboxes, and their memory. Its ledger has no quotas, which the controller
// counts, and no start waits in it.
type room struct {
	ledger       *capacity.Ledger
	maxInstances int
	paused       atomic.Int64

	// mu guards the fields below. The ledger's lock is taken under it.
	mu           sync.Mutex
	accounts     map[types.UID]*account
	reservations map[*instance]*capacity.Reservation
}

// account exists while its tenant has an instance.
type account struct {
	*capacity.Account
	instances int
}

func newRoom(opts Options, all sandboxes) *room {
	here := machine.Open()
	limits := here.Limits()
	limits.Descriptors -= limits.Descriptors / routersShare
	if allowed := capacity.InstancesWithin(limits); allowed < opts.MaxInstances {
		opts.Log.Warn("the limits of this pod allow fewer instances than --max-instances", "allowed", allowed,
			"descriptors", limits.Descriptors, "tasks", limits.Tasks, "namespaces", limits.Namespaces)
		opts.MaxInstances = allowed
	}
	if err := all.LimitTasks(capacity.ProgramTasks(limits, opts.MaxInstances)); err != nil {
		opts.Log.Warn("the kernel cannot limit the processes of all sandboxes", "error", err)
	}
	memory := podMemory(opts, here.Memory, all)
	return &room{
		ledger: capacity.NewLedger(opts.MaxInstances, memory), maxInstances: opts.MaxInstances,
		accounts: map[types.UID]*account{}, reservations: map[*instance]*capacity.Reservation{},
	}
}

// podMemory measures the container's cgroup, which also counts the worker's own heap, each /tmp and what the kernel
// holds. Each measurement moves the limit of all sandboxes, so that they cannot fill the container before the next.
func podMemory(opts Options, read func() (machine.Memory, error), all sandboxes) capacity.Memory {
	memory := capacity.Memory{Hard: true}
	first, err := read()
	if err != nil || first.Total > opts.Memory {
		// No cgroup shows the limit, so only the instances can be counted. A quarter is left for all else.
		memory.Budget = opts.Memory - opts.Memory/4
	}
	if err != nil {
		opts.Log.Warn("the memory of this pod cannot be measured, but only that of its instances", "error", err)
		return memory
	}
	var warn sync.Once
	var lastAvailable atomic.Int64
	memory.Read = func() (machine.Memory, error) {
		reading, err := read()
		if err != nil {
			return reading, err
		}
		reserve := capacity.HardReserve(reading.Total)
		taken := lastAvailable.Swap(reading.Available) - reading.Available
		if taken > minBrakedGrowth && reading.Available-taken < reserve { // as much again would pass the threshold
			all.Brake()
		}
		if err := all.LimitGrowth(reading.Available - reserve/2); err != nil {
			warn.Do(func() { opts.Log.Warn("the kernel cannot limit the memory of all sandboxes", "error", err) })
		}
		return reading, nil
	}
	return memory
}

// reserve is called before an instance waits for a start slot, when it has no sandbox yet. Its error wraps errNoRoom if
// the worker is full. release is called once, when the sandbox is gone or has failed to start.
func (r *room) reserve(_ context.Context, i *instance) (release func(), err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	a := r.accounts[i.tenant.UID]
	if a == nil {
		a = &account{Account: r.ledger.Open()}
	}
	reservation := a.TryReserve(quota.Use{})
	if reservation == nil {
		return nil, fmt.Errorf("%w: it has %d of at most %d instances, which hold %d MiB",
			errNoRoom, len(r.reservations), r.maxInstances, r.ledger.MemoryUse().Used>>20)
	}
	a.instances++
	r.accounts[i.tenant.UID] = a
	r.reservations[i] = reservation
	return func() { r.release(i) }, nil
}

func (r *room) release(i *instance) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reservations[i].Release()
	delete(r.reservations, i)
	a := r.accounts[i.tenant.UID]
	a.instances--
	if a.instances == 0 {
		delete(r.accounts, i.tenant.UID)
	}
}

// started is called once the instance's local and idler are set. buffers reads the bytes that the worker holds on the
// instance's behalf, which count when it comes to who gives way.
func (r *room) started(i *instance, buffers func() int64) {
	r.mu.Lock()
	reservation := r.reservations[i]
	r.mu.Unlock()
	if reservation == nil {
		return
	}
	i.idler.join(&r.paused, reservation.MarkLoaded)
	reservation.SetGauge(func() int64 { return i.local.Resident() + buffers() })
	reservation.SetHolder(holder{i.idler}, nil)
}

// status fills in the counts and the memory. MaxMemory is what the instances would hold when starts are refused.
func (r *room) status() wire.Status {
	r.mu.Lock()
	instances := len(r.reservations)
	r.mu.Unlock()
	use := r.ledger.MemoryUse()
	return wire.Status{
		Instances: instances, MaxInstances: r.maxInstances, Paused: int(r.paused.Load()),
		Memory: use.Used, MaxMemory: use.Used + use.ForStarts,
	}
}
