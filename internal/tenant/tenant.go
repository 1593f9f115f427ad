// Package tenant decides which namespaces are tenants, and takes each through its phases. The [Registry] does so in
// the leading controller, and tells each [Part] of the tenant. A [Follower] gives the other processes the result.
//
// A tenant is data: one that is idle has a map entry, and no goroutine, watch or timer. The registry works from the
// state that it observes, so any order of events ends the same way.
package tenant

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

// The labels and annotations that Tenon reads on a Namespace.
const (
	// Label makes a namespace a tenant, when it is "true".
	Label = "fission.io/managed"
	// EnabledLabel is newer Fission's name for Label.
	EnabledLabel = "fission.io/enabled"
	// PlanLabel picks the tenant's plan.
	PlanLabel = "tenon.dev/plan"
	// SuspendedLabel, when it is "true", stops all that the tenant runs. Its objects and data are kept.
	SuspendedLabel = "tenon.dev/suspended"
	// TokenAnnotation revokes the tenant's token each time its value changes.
	TokenAnnotation = "tenon.dev/token-generation"
	// ConsoleLabel has the value ConsoleName on a namespace that a console made.
	ConsoleLabel = "managed-by"
	ConsoleName  = "fission-console"
)

// Source says why a namespace is a tenant.
type Source string

// The sources.
const (
	SourceWatcher Source = "watcher"
	SourceEnv     Source = "env"
)

// Tenant is what the parts are told of a tenant. It is comparable, and a tenant is added to its parts again whenever
// the value changes.
type Tenant struct {
	Name string
	// UID is the namespace's. Live state is keyed by it, so a namespace made
	// again under the same name inherits nothing.
	UID    types.UID
	Source Source
	// Plan is the plan's name, which may be one that does not exist.
	Plan string
	// planVersion points to the plan's present content, so that an edit of the plan changes the Tenant's value.
	planVersion *plan.Plan
	// Suspended is set while the tenant may run nothing: no call, instance, build or timer.
	Suspended bool
	// Capped says which monthly cap the tenant has reached, if any. Its calls are refused meanwhile.
	Capped string
	// Console is set for a namespace that a console made.
	Console bool
	// TokenGeneration is the value of TokenAnnotation.
	TokenGeneration string
	// ImportedClaims and ImportedConsumers are what the tenant's triggers keep across an export and an import.
	ImportedClaims    ImportedClaims
	ImportedConsumers ImportedConsumers
	// Since is when the namespace last became a tenant. A restart keeps it.
	Since time.Time
	// Guards reports whether the tenant's instances may start. It is nil in a Follower's tenants.
	Guards *Guards
}

var consoleNamespace = regexp.MustCompile(`^fission-([0-9a-f]{12})[0-9a-f]{4}$`)

// Prefix returns the first segment of the paths that a console tenant owns, or "".
func (t Tenant) Prefix() string {
	if match := consoleNamespace.FindStringSubmatch(t.Name); match != nil && t.Console {
		return match[1]
	}
	return ""
}

// Part is one aspect of serving a tenant.
type Part interface {
	// Add starts serving t, or applies a change to it. It is safe to repeat.
	Add(ctx context.Context, t Tenant) error
	// Remove undoes Add. It is safe to repeat, and to call with no Add before.
	Remove(ctx context.Context, t Tenant) error
}

// Subscription names a part.
type Subscription struct {
	Name string
	Part Part
	// Guard marks a part that must be in place before any instance starts.
	Guard bool
}

// ErrRepaired is wrapped by a part that found that someone had undone its work, and has done the work again. The
// tenant shows as failed for a moment, so that the repair is seen, but its instances may still start.
var ErrRepaired = errors.New("has been put back")

func partNames() []string { return []string{"access", "isolation", "executor", "buildermgr", "router"} }

// Parts gives the five parts of every tenant the names that its status shows. The first two are guards.
func Parts(access, isolation, executor, builds, router Part) []Subscription {
	var all []Subscription
	for i, part := range []Part{access, isolation, executor, builds, router} {
		all = append(all, Subscription{Name: partNames()[i], Part: part, Guard: i < 2})
	}
	return all
}

// All makes one part of several. It adds them in order, and removes them from last to first. It goes on after an
// error, and returns the first.
func All(parts ...Part) Part { return all(parts) }

type all []Part

func (a all) Add(ctx context.Context, t Tenant) (err error) {
	for _, part := range a {
		err = cmp.Or(err, part.Add(ctx, t))
	}
	return err
}

func (a all) Remove(ctx context.Context, t Tenant) (err error) {
	for _, part := range slices.Backward(a) {
		err = cmp.Or(err, part.Remove(ctx, t))
	}
	return err
}

// Guards reports whether a tenant's access and isolation are in place.
type Guards struct {
	once sync.Once
	// settled is closed by the first Set.
	settled chan struct{}

	// mu guards err.
	mu  sync.Mutex
	err error
}

// NewGuards returns guards that have not reported yet.
func NewGuards() *Guards { return &Guards{settled: make(chan struct{})} }

// Set records the outcome of the guard parts.
func (g *Guards) Set(err error) {
	g.mu.Lock()
	g.err = err
	g.mu.Unlock()
	g.once.Do(func() { close(g.settled) })
}

// Wait returns the latest outcome, once there is one.
func (g *Guards) Wait(ctx context.Context) error {
	select {
	case <-g.settled:
	case <-ctx.Done():
		return ctx.Err()
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.err
}
