package deploy

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/call/live"
	"github.com/tenon-faas/tenon/internal/console/versioning"
)

const (
	// IndexPath is where the leader serves its [CacheIndex].
	IndexPath = "/related"
	// catchUpTime is how long a lookup waits for a watch that is behind.
	catchUpTime = 100 * time.Millisecond
	// lookupTimeout bounds a lookup in another process.
	lookupTimeout = time.Second
	// maxLookup bounds the bytes of a query, and of its answer.
	maxLookup = 1 << 20
)

// CacheIndex is the [Index] of a process that watches every kind.
type CacheIndex struct {
	relations map[string]func(context.Context, Query) ([]string, bool)
}

// NewCacheIndex adds its indexes to the cluster's caches, and so must be called before the cluster runs.
func NewCacheIndex(c *kube.Cluster) *CacheIndex {
	byRoute := kube.NewIndex(c.HTTPTriggers, "route", func(trigger *fissionv1.HTTPTrigger) []string {
		return []string{routeKey(trigger)}
	})
	timers := kube.NewIndex(c.TimeTriggers, "function", func(timer *fissionv1.TimeTrigger) []string {
		return slices.Collect(maps.Keys(timer.Spec.FunctionReference.Weights()))
	})
	return &CacheIndex{relations: map[string]func(context.Context, Query) ([]string, bool){
		functionsByPackage: lookupIn(c.Functions, kube.FunctionsByPackage(c)),
		packagesByFunction: lookupIn(c.Packages, PackageIndex(c)),
		triggersByFunction: lookupIn(c.HTTPTriggers, c.HTTPTriggersByFunction()),
		triggersByRoute:    lookupIn(c.HTTPTriggers, byRoute),
		timersByFunction:   lookupIn(c.TimeTriggers, timers),
		versionsByFunction: lookupIn(c.Versions, c.VersionsByFunction()),
		aliasesByFunction:  lookupIn(c.Aliases, c.AliasesByFunction()),
	}}
}

// PackageIndex indexes the console's Packages by the function that they were made for.
func PackageIndex(c *kube.Cluster) kube.Index[*fissionv1.Package] {
	return kube.NewIndex(c.Packages, "function", func(pkg *fissionv1.Package) []string {
		if function := pkg.Labels[FunctionLabel]; function != "" {
			return []string{function}
		}
		return nil
	})
}

// lookupIn returns the lookup of one relation. It waits a moment for the cache to be as new as the query demands.
func lookupIn[T any, P object[T]](
	store *kube.Store[P], index kube.Index[P],
) func(context.Context, Query) ([]string, bool) {
	return func(ctx context.Context, q Query) (names []string, ok bool) {
		upToDate := func() bool {
			if q.Written.UID == "" {
				return int64(len(store.In(q.Namespace))) == q.Count
			}
			obj := store.Get(q.Namespace, q.Written.Name)
			return obj != nil && isAtLeast(obj, q.Written)
		}
		ctx, cancel := context.WithTimeout(ctx, catchUpTime)
		defer cancel()
		if lifecycle.Until(ctx, upToDate) != nil {
			return nil, false
		}
		for _, obj := range index.Get(q.Namespace, q.Key) {
			names = append(names, obj.GetName())
		}
		return names, true
	}
}

func isAtLeast(obj client.Object, v live.Version) bool {
	return obj.GetUID() == v.UID && obj.GetGeneration() >= v.Generation
}

// Lookup implements [Index].
func (c *CacheIndex) Lookup(ctx context.Context, q Query) ([]string, bool) {
	lookup := c.relations[q.Relation]
	if lookup == nil {
		return nil, false
	}
	return lookup(ctx, q)
}

// ServeHTTP answers a [RemoteIndex].
func (c *CacheIndex) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var q Query
	if err := json.NewDecoder(io.LimitReader(r.Body, maxLookup)).Decode(&q); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	names, ok := c.Lookup(r.Context(), q)
	if !ok {
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	_ = json.NewEncoder(w).Encode(names) // an error means that the caller has gone
}

// RemoteIndex is the [Index] of a console on a cluster, which watches no tenant's objects and asks the leader.
type RemoteIndex struct {
	Client *http.Client
	// URL is the leader's, without a path.
	URL string
}

// Lookup implements [Index].
func (r RemoteIndex) Lookup(ctx context.Context, q Query) (names []string, ok bool) {
	if q.Count <= versioning.FewObjects { // a list costs no more, and does not depend on there being a leader
		return nil, false
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	body, _ := json.Marshal(q) // it holds plain data only
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, r.URL+IndexPath, bytes.NewReader(body))
	if err != nil {
		return nil, false
	}
	response, err := r.Client.Do(request)
	if err != nil {
		return nil, false
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, false
	}
	err = json.NewDecoder(io.LimitReader(response.Body, maxLookup)).Decode(&names)
	return names, err == nil
}
