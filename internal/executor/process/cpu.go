package process

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/tenant"
)

const (
	// samplePeriod is how often the CPU clock of an instance is read.
	samplePeriod = time.Second
	// quietSkips is how many samples leave out an instance whose clock stood still. A reading asks the kernel, which
	// adds up over thousands of idle instances.
	quietSkips = 2
	// cappedAllowance is the CPU time that an instance may still use once its tenant has reached a monthly cap. It is
	// CPU time and not a deadline, so that a call under way that mostly waits is served to its end.
	cappedAllowance = 2 * time.Second
	cappedNote      = "the instance was killed: it went on using CPU after the tenant had reached a monthly cap"
)

// CPURecorder takes the samples. Its methods must not block.
type CPURecorder interface {
	// Current returns a tenant as it is now, or else t itself.
	Current(t tenant.Tenant) (_ tenant.Tenant, exists bool)
	Record(t tenant.Tenant, function string, used time.Duration)
}

// CPUSampler meters the CPU time of all loaded instances, with one goroutine. It also kills those that go on using CPU
// while their tenant is over a monthly cap, whether they are loading, in a call or idle.
type CPUSampler struct {
	recorder CPURecorder
	log      *slog.Logger

	// mu guards added, the instances that were loaded since the last sample.
	mu    sync.Mutex
	added []*sampled
	// instances are those that have not had their last sample. Only Run uses them.
	instances []*sampled
	kills     sync.WaitGroup
}

// cpuClock is what the sampler needs of a sandbox.
type cpuClock interface {
	// CPU never falls, and has its final value once Done is closed.
	CPU() time.Duration
	Done() <-chan struct{}
}

// sampled is one instance's state in the sampler.
type sampled struct {
	clock cpuClock
	kill  func()
	// tenant is as it was last seen, so that the last sample of a deleted tenant still has a plan.
	tenant   tenant.Tenant
	function string
	// recorded is the reading of the clock up to which the time is in usage, or is not the tenant's.
	recorded time.Duration
	// skips is how many of the next samples leave the instance out, unless it ends.
	skips int
	// capped is whether the tenant was over a cap at the last use of CPU, and pastCap the use since that was seen.
	capped  bool
	pastCap time.Duration
	killed  bool
}

// NewCPUSampler returns a sampler, which records nothing until Run is called.
func NewCPUSampler(recorder CPURecorder, log *slog.Logger) *CPUSampler {
	return &CPUSampler{recorder: recorder, log: log}
}

// meter bills an instance's CPU time to a function, from now until the sandbox ends. It is called once, before any of
// the tenant's code can run: what the runtime has used to start, or in a pool, is not the tenant's. A nil sampler
// meters nothing.
func (s *CPUSampler) meter(i *instance, t tenant.Tenant, function string) {
	if s == nil {
		return
	}
	s.add(t, function, i.box, func() {
		i.backend.Logs.Note(i.source, cappedNote)
		i.box.Kill()
	})
}

func (s *CPUSampler) add(t tenant.Tenant, function string, clock cpuClock, kill func()) {
	i := &sampled{clock: clock, kill: kill, tenant: t, function: function, recorded: clock.CPU()}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.added = append(s.added, i)
}

// Run samples until ctx ends, and then once more. So that nothing is lost, ctx must end after the instances have
// stopped, and before the usage meter stops.
func (s *CPUSampler) Run(ctx context.Context) {
	for lifecycle.Sleep(ctx, samplePeriod) {
		s.sample(false)
	}
	s.sample(true)
	s.kills.Wait()
}

// sample records what the instances have used, and forgets those that have ended. The last sample skips no instance.
func (s *CPUSampler) sample(last bool) {
	s.mu.Lock()
	s.instances = append(s.instances, s.added...)
	s.added = nil
	s.mu.Unlock()
	s.instances = slices.DeleteFunc(s.instances, func(i *sampled) bool {
		ended := i.ended() // before the clock is read, so that the reading of an ended instance is final
		if i.skips > 0 && !ended && !last {
			i.skips--
			return false
		}
		used := s.record(i)
		if used == 0 {
			i.skips = quietSkips
		} else if !ended {
			s.enforceCap(i, used)
		}
		return ended
	})
}

func (i *sampled) ended() bool {
	select {
	case <-i.clock.Done():
		return true
	default:
		return false
	}
}

// record adds to usage what an instance has used since its last sample, and returns that. Usage counts whole
// microseconds, so the rest waits for the next sample.
func (s *CPUSampler) record(i *sampled) time.Duration {
	used := (i.clock.CPU() - i.recorded).Truncate(time.Microsecond)
	if used <= 0 {
		return 0
	}
	i.recorded += used
	i.tenant, _ = s.recorder.Current(i.tenant)
	s.recorder.Record(i.tenant, i.function, used)
	return used
}

// enforceCap kills an instance that has used up its cappedAllowance. The sample that first sees the cap does not
// count, because its time may be from before.
func (s *CPUSampler) enforceCap(i *sampled, used time.Duration) {
	wasCapped := i.capped
	i.capped = i.tenant.Capped != ""
	if !wasCapped || !i.capped {
		i.pastCap = 0
		return
	}
	i.pastCap += used
	if i.pastCap >= cappedAllowance && !i.killed {
		i.killed = true
		s.log.Info("killing an instance that uses CPU past a monthly cap",
			"namespace", i.tenant.Name, "function", i.function)
		s.kills.Go(i.kill) // which waits for the processes, and must not hold up the other samples
	}
}
