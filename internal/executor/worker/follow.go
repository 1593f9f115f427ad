package worker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"syscall"
	"time"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/executor/worker/wire"
)

const (
	// The pause between two tries doubles from minPause to maxPause.
	minPause = 20 * time.Millisecond
	maxPause = 500 * time.Millisecond
	// reportTimeout ends a connection on which no report has arrived for that long.
	reportTimeout = 10 * wire.Heartbeat
	// reportPause bounds how often one worker can take the fleet's lock.
	reportPause = time.Millisecond
)

var errSilent = fmt.Errorf("the worker has reported nothing for %s", reportTimeout)

// run keeps a connection to the worker for as long as the fleet has it.
func (w *worker) run() {
	for pause := minPause; w.life.Err() == nil; pause = min(2*pause, maxPause) {
		if address := w.addressToDial(); address != "" {
			began := time.Now()
			w.disconnected(w.follow(address))
			if time.Since(began) > wire.Heartbeat {
				pause = minPause
			}
		}
		select {
		case <-w.life.Done():
		case <-time.After(pause):
		case <-w.redial:
			pause = minPause
		}
	}
}

// addressToDial returns "" until the pod has an address.
func (w *worker) addressToDial() string {
	w.fleet.mu.Lock()
	defer w.fleet.mu.Unlock()
	if w.pod.Status.PodIP == "" {
		return ""
	}
	return w.fleet.addressOf(w.pod)
}

// follow makes one connection, applies the reports that arrive on it, and returns why it has ended.
func (w *worker) follow(address string) error {
	var beside sync.WaitGroup
	defer beside.Wait()
	ctx, cancel := context.WithCancelCause(w.life)
	defer cancel(nil)
	silence := time.AfterFunc(reportTimeout, func() { cancel(errSilent) })
	defer silence.Stop()
	conn, err := w.fleet.transport.NewClientConn(ctx, "https", address)
	if err != nil {
		return err
	}
	defer conn.Close()
	// A request whose writes are stuck ends only with its connection.
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	c := &client{conn: conn, address: address, pod: w.uid}
	response, err := c.do(ctx, wire.Follow, "", nil)
	if err != nil {
		return causeOr(ctx, err)
	}
	defer response.Body.Close()
	reports := newReportReader(response.Body)
	hello, err := reports.hello()
	if err != nil {
		return causeOr(ctx, err)
	}
	if hello.Language != w.group.language {
		return fmt.Errorf("its label says %s, but it runs %.20q", w.group.language, hello.Language)
	}
	w.applyHello(c, hello)
	do := func(ctx context.Context, pattern string, body io.Reader) (*http.Response, error) {
		return c.do(ctx, pattern, "", body)
	}
	beside.Go(func() { w.copyRecords(ctx, do) })
	beside.Go(func() { w.fleet.opts.Tenants.Sync(ctx, w.uid, do) })
	for {
		silence.Reset(reportTimeout)
		report, err := reports.report()
		if err != nil {
			return causeOr(ctx, err)
		}
		w.applyReport(report)
		time.Sleep(reportPause)
	}
}

// causeOr returns why ctx has ended if it has, and otherwise err.
func causeOr(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// applyHello brings the fleet's instances in line with the worker's, and only then lets requests use the connection. So
// no start is under way that the hello could have missed.
func (w *worker) applyHello(c *client, hello wire.Hello) {
	w.fleet.mu.Lock()
	defer w.fleet.mu.Unlock()
	if w.life.Err() != nil {
		return
	}
	if w.key != nil && !w.key.Equal(hello.Key) { // the container has restarted
		w.endInstancesLocked()
	}
	w.address, w.key, w.status = c.address, hello.Key, hello.Status
	w.unsurveyed = false
	w.lastErr = nil
	if w.reachable.Err() != nil {
		w.reachable, w.giveUp = context.WithCancel(w.life)
	}
	listed := make(map[string]bool, len(hello.Instances))
	for _, state := range hello.Instances {
		listed[state.ID] = true
	}
	for id, i := range w.instances {
		if !listed[id] {
			i.forgetLocked()
		}
	}
	for _, state := range hello.Instances {
		if i := w.instances[state.ID]; i != nil {
			i.applyLocked(state)
		} else if !state.Gone {
			w.addOrphanLocked(state)
		}
	}
	w.client = c
	close(w.connected)
	w.group.grantLocked(time.Now())
}

func (w *worker) applyReport(report wire.Report) {
	w.fleet.mu.Lock()
	defer w.fleet.mu.Unlock()
	report.Status.Draining = report.Status.Draining || w.status.Draining // the report may be older than a Drain
	w.status = report.Status
	for _, state := range report.Changed {
		if i := w.instances[state.ID]; i != nil {
			i.applyLocked(state)
		}
	}
	w.group.grantLocked(time.Now())
}

// disconnected records why a connection has ended or could not be made.
func (w *worker) disconnected(err error) {
	f := w.fleet
	f.mu.Lock()
	defer f.mu.Unlock()
	if w.life.Err() != nil {
		return
	}
	w.lastErr = err
	if w.client != nil {
		w.client = nil
		w.connected = make(chan struct{})
		w.silentSince = time.Now()
		if errors.Is(err, errSilent) {
			w.silentSince = w.silentSince.Add(-reportTimeout)
		}
	}
	// The node takes seconds to report a process that has died. Network rules can refuse a connection too, so this
	// proves only that the instances are of no more use.
	if w.key != nil && (errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, errImpostor)) {
		w.giveUpLocked(workerEnded)
	}
}

// ask makes one request, which the worker answers at once. It waits for a connection, unless the worker is given up.
func (w *worker) ask(ctx context.Context, pattern, id string, in, out any) error {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	ctx, release := w.whileReachable(ctx)
	defer release()
	c := w.awaitClient(ctx)
	if c == nil {
		return errDisconnected
	}
	return c.ask(ctx, pattern, id, in, out)
}

// whileReachable returns a context that also ends when the worker is given up or dropped, or the fleet stops.
func (w *worker) whileReachable(ctx context.Context) (context.Context, context.CancelFunc) {
	w.fleet.mu.Lock()
	reachable := w.reachable
	w.fleet.mu.Unlock()
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(reachable, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

// awaitClient returns the worker's connection, or nil once ctx has ended or the fleet has stopped.
func (w *worker) awaitClient(ctx context.Context) *client {
	for w.life.Err() == nil {
		w.fleet.mu.Lock()
		c, connected := w.client, w.connected
		w.fleet.mu.Unlock()
		if c != nil || lifecycle.Await(ctx, connected) != nil {
			return c
		}
	}
	return nil
}

// copyRecords stores the worker's logs and CPU time until ctx ends.
func (w *worker) copyRecords(ctx context.Context, do Do) {
	opts := w.fleet.opts
	vouches := func(owner wire.Owner) bool { return opts.Tenants.Vouches(w.uid, owner) }
	for ctx.Err() == nil {
		err := opts.Records.Copy(ctx, do, vouches)
		w.log.Debug("stopped copying a worker's records", "error", err)
		lifecycle.Sleep(ctx, maxPause)
	}
}
