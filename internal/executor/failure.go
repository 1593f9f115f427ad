package executor

import (
	"time"

	"github.com/tenon-faas/tenon/internal/call/lease"
)

// After a failed start the next start waits, from firstBackoff doubling up to maxBackoff. After a cheapError it only
// ever waits cheapBackoff. After ErrInterrupted the doubling begins at interruptedBackoff, and calls go on waiting.
const (
	interruptedBackoff = 50 * time.Millisecond
	cheapBackoff       = 250 * time.Millisecond
	firstBackoff       = time.Second
	maxBackoff         = 30 * time.Second
)

// backoff returns first, doubled for each earlier failure, and at most maxBackoff.
func backoff(first time.Duration, earlier int) time.Duration {
	return min(first<<min(earlier, 10), maxBackoff)
}

// recordFailedStartLocked counts and reports a failure, and holds off the revision's next start.
func (f *function) recordFailedStartLocked(r *revision, err error) {
	t := f.tenant
	t.metrics.coldStartErrors.Inc()
	t.functionMetrics.Failed(t.series, f.key.Function)
	r.failure = errorForCalls(err)
	if r.starting == 0 && isPlatformFault(err) {
		f.endLoadLocked(blameless(err))
	}
	if isCheap(err) {
		r.retryAt = time.Now().Add(cheapBackoff)
		t.queueReportAfterSettling(f.key.Function)
		return
	}
	r.retryAt = time.Now().Add(backoff(firstBackoff, r.failedStarts))
	r.failedStarts++
	t.queueReport(f.key.Function)
}

// clearFailureLocked ends the backoff, because one of the revision's own instances has loaded.
func (f *function) clearFailureLocked(r *revision) {
	r.failedStarts = 0
	r.interruptions = 0
	if r.failure != nil || r.delay != nil {
		r.failure = nil
		r.retryAt = time.Time{}
		r.delay = nil
		f.tenant.queueReport(f.key.Function)
	}
}

// recordQuotaErrLocked records that a quota has refused a start. Calls go on waiting only if the revision has an
// instance that they can wait for.
func (f *function) recordQuotaErrLocked(r *revision, err error) {
	if r != f.current {
		return
	}
	if r.quotaErr == nil {
		f.tenant.opts.Cluster.Warn(f.spec.fn, "QuotaReached", "No further instance can start, since "+err.Error())
	}
	r.quotaErr = err
	f.viewChanged = true
	if len(r.ready)+r.reserved == 0 {
		f.refuseWaitingLocked(err)
	}
}

func (f *function) clearQuotaErrLocked(r *revision) {
	if r.quotaErr != nil {
		r.quotaErr = nil
		f.viewChanged = true
		f.publishViewLocked()
	}
}

// handleExit retires an instance that takes no more calls, and replaces it if the function needs that.
func (f *function) handleExit(i *instance) {
	reason := i.ExitReason()
	if reason != nil {
		f.recordCrash(i, reason)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.retireLocked(i, i.cause) // an instance that a probe has closed can be done before the probe has its answer
	r := i.revision
	called := i.longestTimeout > 0 || !f.lastDemand.Before(i.admittedAt) || len(f.demands) > 0
	if called || time.Since(i.admittedAt) > maxBackoff {
		r.earlyExits = 0
	}
	crashed := reason != nil && reason.Reason != ReasonWorkerLost
	if crashed && !called { // no call caused the crash, so a new instance would probably crash too
		r.failure = reason
		r.retryAt = time.Now().Add(backoff(firstBackoff, r.earlyExits))
		r.earlyExits++
		f.tenant.queueReport(f.key.Function)
	}
	f.reconcileLocked()
}

// forgetEarlyExitsLocked ends the backoff after a crash that no call seemed to have caused. A router reports a call up
// to a second late, so the report can come after the crash that the call has caused.
func (f *function) forgetEarlyExitsLocked() {
	if r := f.current; r != nil && r.earlyExits > 0 {
		r.earlyExits = 0
		r.retryAt = time.Time{}
	}
}

// recordCrash counts a crash, and tells the function's owner and the routers. The loss of a worker is told only to
// the routers: it is no crash, and an Event for each of its hundreds of instances would help nobody.
func (f *function) recordCrash(i *instance, reason *lease.Error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if reason.Reason != ReasonWorkerLost {
		f.tenant.metrics.crashes.Inc()
		f.tenant.opts.Cluster.Warn(f.spec.fn, reason.Reason, reason.Error())
	}
	i.driver.reportExit(f, reason)
}
