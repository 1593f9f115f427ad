package worker

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tenon-faas/tenon/internal/executor/worker/wire"
	"github.com/tenon-faas/tenon/internal/record/logs"
	"github.com/tenon-faas/tenon/internal/tenant"
)

const (
	// parallelRecords is how many of one worker's records are being stored at once.
	parallelRecords = 64
	// maxRecord bounds a record's JSON, in which a message is in base64.
	maxRecord = 4 * logs.MaxMessage
)

// LogStore stores the lines that a worker has gathered.
type LogStore interface {
	Put(context.Context, logs.Message) error
}

// CPURecorder bills CPU time. Its methods must not block.
type CPURecorder interface {
	Current(t tenant.Tenant) (_ tenant.Tenant, exists bool)
	Record(t tenant.Tenant, function string, used time.Duration)
}

// Records stores what the instances in workers print, and bills their CPU time.
type Records struct {
	Logs LogStore
	CPU  CPURecorder
}

// Copy stores one worker's records until the connection or ctx ends. do makes a request to that worker, and vouches
// reports whether an owner's pass was given to it. Records of other owners are dropped.
func (r Records) Copy(
	ctx context.Context,
	do func(ctx context.Context, pattern string, body io.Reader) (*http.Response, error),
	vouches func(wire.Owner) bool,
) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	body, confirmations := io.Pipe()
	context.AfterFunc(ctx, func() { _ = confirmations.Close() })
	response, err := do(ctx, wire.Records, body)
	if err != nil {
		return err
	}
	defer response.Body.Close()

	var storing errgroup.Group
	storing.SetLimit(parallelRecords)
	lines := bufio.NewScanner(response.Body)
	lines.Buffer(nil, maxRecord)
	for lines.Scan() {
		var record wire.Record
		err = json.Unmarshal(lines.Bytes(), &record)
		if err != nil {
			break
		}
		storing.Go(func() error {
			if vouches(record.Owner) && !r.store(ctx, record) {
				cancel() // the worker sends the lines again, to the next request
				return nil
			}
			_, _ = fmt.Fprintln(confirmations, record.Number) // in one write, and a pipe takes one at a time
			return nil
		})
	}
	cancel()
	return errors.Join(err, lines.Err(), storing.Wait())
}

// store reports whether the record is dealt with, which includes one that can never be stored.
func (r Records) store(ctx context.Context, record wire.Record) bool {
	owner := record.Owner
	t, exists := r.CPU.Current(tenant.Tenant{Name: owner.Name, UID: owner.UID})
	for function, used := range record.CPU {
		if exists && used > 0 { // the plan of a deleted tenant is not known
			r.CPU.Record(t, function, used)
		}
	}
	if record.Lines == nil || record.Lines.Source.Tenant != owner.UID {
		return true
	}
	err := r.Logs.Put(ctx, *record.Lines)
	return err == nil || errors.Is(err, logs.ErrBadMessage)
}
