package worker

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/executor/worker/wire"
)

const (
	// syncPause follows each comparison with a worker, so that the changes of many tenants share the next one.
	syncPause = 100 * time.Millisecond
	// syncRetry follows a comparison that has failed, and syncTimeout bounds each of its requests.
	syncRetry   = time.Second
	syncTimeout = 10 * time.Second
	// parallelPuts is how many tenants one worker is being sent at once.
	parallelPuts = 16
	// maxTenantList bounds a worker's list of tenants, which has about 300 bytes for each.
	maxTenantList = 8 << 20
)

// Do makes a request to one worker. The pattern is one of package wire's, with its variables filled in.
type Do = func(ctx context.Context, pattern string, body io.Reader) (*http.Response, error)

// Sync keeps the rules that one worker has in step with the tenants' plans, until ctx ends. It is to be started anew
// for each connection. pod is the UID of the worker's pod.
func (ts *Tenants) Sync(ctx context.Context, pod types.UID, do Do) {
	changed, stop := ts.follow()
	defer stop()
	for synced, failing := ts.opts.Synced(), false; ctx.Err() == nil; {
		select {
		case <-synced:
			synced = nil
		default:
		}
		if err := ts.correct(ctx, pod, do, synced == nil); err != nil {
			if !failing && ctx.Err() == nil {
				ts.opts.Log.Warn("cannot update a worker's network rules", "worker", pod, "error", err)
			}
			failing = true
			lifecycle.Sleep(ctx, syncRetry)
			continue
		}
		failing = false
		lifecycle.Sleep(ctx, syncPause)
		select {
		case <-changed:
		case <-synced:
		case <-ctx.Done():
		}
	}
}

// follow returns a channel that is signalled after each change, until stop is called.
func (ts *Tenants) follow() (_ <-chan struct{}, stop func()) {
	changed := make(chan struct{}, 1)
	ts.mu.Lock()
	defer ts.mu.Unlock()
	ts.followers[changed] = struct{}{}
	return changed, func() {
		ts.mu.Lock()
		defer ts.mu.Unlock()
		delete(ts.followers, changed)
	}
}

// correct sends the worker each tenant of which it has another version. Until the registry has synced, a tenant that is
// not known is left as it is, so that a change of leader closes no connection.
func (ts *Tenants) correct(ctx context.Context, pod types.UID, do Do, synced bool) error {
	var list []wire.HeldTenant
	if err := exchange(ctx, do, wire.ListTenants, nil, &list); err != nil {
		return err
	}
	var puts errgroup.Group
	puts.SetLimit(parallelPuts)
	for _, held := range list {
		owner := held.Owner
		rules, known := ts.rulesOf(owner.UID)
		if rules.version == held.Version || !known && !synced {
			continue
		}
		described := wire.Tenant{Name: owner.Name, UID: owner.UID, CutOff: true}
		if ts.Vouches(pod, owner) {
			described = ts.describe(owner.Name, owner.UID, rules, pod)
		}
		described.Version = max(rules.version, held.Version+1) // an earlier leader's clock may have been ahead
		puts.Go(func() error {
			pattern := strings.Replace(wire.PutTenant, "{uid}", url.PathEscape(string(owner.UID)), 1)
			return exchange(ctx, do, pattern, described, nil)
		})
	}
	return puts.Wait()
}

// exchange sends in, and reads the answer into out. Either may be nil.
func exchange(ctx context.Context, do Do, pattern string, in, out any) error {
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	var body io.Reader
	if in != nil {
		encoded, err := json.Marshal(in)
		if err != nil {
			return err
		}
		body = bytes.NewReader(encoded)
	}
	response, err := do(ctx, pattern, body)
	if err != nil {
		return fmt.Errorf("%s: %w", pattern, err)
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("%s: the worker answered %s", pattern, response.Status)
	}
	if out == nil {
		return nil
	}
	return json.NewDecoder(io.LimitReader(response.Body, maxTenantList)).Decode(out)
}
