package executor

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"net"

	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/tenant/quota"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/store/codecache"
	"github.com/tenon-faas/tenon/internal/store/unzip"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

// Backend starts instances.
type Backend interface {
	// Template says how a function's instances are made, or why they cannot be. fn
	// is nil for those of a pool, and env for a container function. Both are valid.
	// sizes apply where they set none.
	Template(env *fissionv1.Environment, fn *fissionv1.Function, sizes plan.Instances) (Template, *lease.Error)
	// Start returns a generic instance: its runtime is up, and it has no code. It
	// is Local or Shared. ctx bounds only the start. Start calls delayed when the
	// wait has a cause that someone should know of. It wraps ErrQuota if a quota
	// that others count has no room.
	Start(ctx context.Context, t tenant.Tenant, template Template, delayed func(*lease.Error)) (Instance, error)

	// Anonymous returns a template without what only names its environment.
	Anonymous(Template) Template
	// StartStandby is Start for no tenant. The template is the anonymous one of a built-in runtime with no setting of its own.
	StartStandby(ctx context.Context, template Template, delayed func(*lease.Error)) (Standby, error)
}

// Template is all that is fixed once an instance has started.
type Template struct {
	Image string
	// Memory is the limit in bytes.
	Memory int64
	// FileName is what code of one file is called in the image's runtime.
	FileName string `json:"-"`
	// Use is what an instance takes of its tenant's quotas.
	Use quota.Use `json:"-"`
	// VariablesAtStart is set if an instance reads Secrets and ConfigMaps into variables when it starts, and not at its load.
	VariablesAtStart bool `json:"-"`
	// More is the backend's own.
	More string `json:",omitempty"`
}

// Digest tells templates apart.
func (t Template) Digest() string { return digest(t) }

// digest takes plain data only.
func digest(value any) string {
	encoded, _ := json.Marshal(value)
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:])
}

// Memory holds the operator's bounds on an instance's memory, in bytes.
type Memory struct{ Default, Max int64 }

// minMemory is less than any runtime starts in.
const minMemory = 16 << 20

// Limit returns the limit for objects that ask for the given one, or for none with 0.
func (m Memory) Limit(asked int64) int64 {
	if asked == 0 {
		asked = m.Default
	}
	return min(max(asked, minMemory), m.Max)
}

// Instance runs at most one function, of the tenant that it was started for or assigned to.
type Instance interface {
	// Load gives it that function. An error that is an *Error is the function's own.
	Load(ctx context.Context, payload Payload) error
	// Terminate asks its program to end, and does not wait. A Local instance gets SIGTERM now.
	// A Shared one gets that from Stop, which then leaves it the grace period.
	Terminate()
	// Stop kills the instance, and returns when it is gone. It may be called many times.
	Stop()
	// Done is closed when the instance takes no more calls.
	Done() <-chan struct{}
	// Ending says why, once Done is closed. It is nil if nothing went wrong.
	Ending() *lease.Error
}

// Standby is an instance that belongs to no tenant yet. It is Local or Shared.
type Standby interface {
	Instance
	// Assign makes it one tenant's for good, in place of an instance of the template. It
	// waits for nobody, and comes before Load. An instance that it fails for must be stopped.
	Assign(t tenant.Tenant, template Template) error
}

// Local is an instance whose calls all come through this process.
type Local interface {
	Instance
	Dial() (net.Conn, error)
}

// Payload is what makes a generic instance one function's.
type Payload struct {
	Function *fissionv1.Function
	Revision string
	// Code is nil for a container function.
	Code       *codecache.Entry
	Layout     unzip.Layout
	Entrypoint string
	Env        map[string]string
	// Files maps absolute paths to contents.
	Files map[string][]byte
}

// Settings is a digest of the variables and files.
func (p Payload) Settings() string { return digest([]any{p.Env, p.Files}) }

// ReasonPodRefused is that of an Error for an instance that the cluster does not let its tenant have.
const ReasonPodRefused = "PodRefused"
