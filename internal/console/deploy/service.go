// Package deploy makes, changes and deletes a tenant's functions, for the console.
//
// It keeps no state. A function is a Function, its Package, an HTTPTrigger and its
// FunctionSettings, so one that kubectl made is one too. Reads go to the API server.
// Errors are refusals, or those of the API server or storage.
package deploy

import (
	"context"
	"io"
	"log/slog"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/base/fair"
	"github.com/tenon-faas/tenon/internal/call/live"
	"github.com/tenon-faas/tenon/internal/store/blobs"
	"github.com/tenon-faas/tenon/internal/tenant"
)

const (
	// functionLabel is on what the console has made for a function, and names that.
	functionLabel = "tenon.dev/function"
	// writeTimeout bounds the writes of one change, which a caller that hangs up does not cut short.
	writeTimeout = 30 * time.Second
	// The pages of a list are small, since a Package can hold 700 KB of code, and settings 128 KiB of variables.
	pageSize, packagePageSize = 32, 10
)

// Archives is storage.
type Archives interface {
	PutWithin(ctx context.Context, q blobs.Quota, content *io.SectionReader) (id, sum string, err error)
	Usage(ctx context.Context, query blobs.UsageQuery) (blobs.Usage, error)
	Open(ctx context.Context, id string) (io.ReadCloser, error)
	// Release frees those of the archives that nothing names.
	Release(ctx context.Context, archives []tenonv1.Blob) error
}

// Witnesses are the routers and the executor.
type Witnesses interface {
	Await(ctx context.Context, change live.Change) bool
}

// Logs drops what a function has printed.
type Logs interface {
	Forget(ctx context.Context, tenant, function types.UID) error
}

// Service must not be copied once in use.
type Service struct {
	Client    client.Client
	Archives  Archives
	Witnesses Witnesses
	Logs      Logs
	Plans     *tenant.Plans
	// Index may be nil, and each change then lists the tenant's objects.
	Index Index
	// MaxMemory is the most that a function may ask for, in bytes.
	MaxMemory int64
	// MemoryBeside is what an instance takes of the quota on top of that.
	MemoryBeside int64
	Log          *slog.Logger

	turns fair.KeyedLock
}

// write runs one change of a tenant at a time, so that quotas hold and changes
// seldom conflict. Between replicas, the objects' versions decide.
func (s *Service) write(ctx context.Context, t tenant.Tenant, change func(context.Context) error) error {
	release, err := s.turns.Take(ctx, t.Name)
	if err != nil {
		return err
	}
	defer release()
	ctx, cancel := detach(ctx)
	defer cancel()
	return untilNoConflict(func() error { return change(ctx) })
}

func detach(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), writeTimeout)
}

func untilNoConflict(write func() error) error {
	return retry.RetryOnConflict(wait.Backoff{Steps: 12, Duration: 2 * time.Millisecond, Factor: 1.6, Jitter: 1}, write)
}

// tidy does what a change that has been made can do without.
func (s *Service) tidy(ctx context.Context, t tenant.Tenant, what string, do func(context.Context) error) {
	ctx, cancel := detach(ctx)
	defer cancel()
	if err := do(ctx); err != nil {
		s.Log.Warn("could not "+what, "namespace", t.Name, "error", err)
	}
}

// release leaves to the pruner what it cannot free.
func (s *Service) release(ctx context.Context, t tenant.Tenant, archives []tenonv1.Blob) {
	if len(archives) > 0 {
		s.tidy(ctx, t, "free archives", func(ctx context.Context) error { return s.Archives.Release(ctx, archives) })
	}
}

func named(t tenant.Tenant, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: t.Name, Name: name}
}

// madeFor is the metadata of an object of a function's.
func madeFor(t tenant.Tenant, function, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: t.Name, Name: name, Labels: map[string]string{functionLabel: function}}
}

// find returns nil for an object that does not exist.
func find[T any, P object[T]](ctx context.Context, c client.Reader, t tenant.Tenant, name string) (P, error) {
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return nil, nil
	}
	obj := P(new(T))
	if err := c.Get(ctx, client.ObjectKey{Namespace: t.Name, Name: name}, obj); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return obj, nil
}

// List fills in the tenant's objects of one kind.
func (s *Service) List(ctx context.Context, t tenant.Tenant, list client.ObjectList) error {
	return s.Client.List(ctx, list, client.InNamespace(t.Name))
}

// Each visits the tenant's objects of one kind, in the order of their names. It holds one page of them at a time.
func (s *Service) Each(ctx context.Context, t tenant.Tenant, empty client.ObjectList, visit func(client.Object) error) error {
	size := int64(pageSize)
	if _, large := empty.(*fissionv1.PackageList); large {
		size = packagePageSize
	}
	for next := ""; ; {
		page := empty.DeepCopyObject().(client.ObjectList)
		err := s.Client.List(ctx, page, client.InNamespace(t.Name), client.Limit(size), client.Continue(next))
		if err != nil {
			return err
		}
		err = meta.EachListItem(page, func(item runtime.Object) error { return visit(item.(client.Object)) })
		next = page.GetContinue()
		if err != nil || next == "" {
			return err
		}
	}
}

// remove deletes the very object, and none that has since taken its name.
func (s *Service) remove(ctx context.Context, obj client.Object) (removed bool, err error) {
	err = s.Client.Delete(ctx, obj, client.Preconditions{UID: new(obj.GetUID())})
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return false, nil
	}
	return err == nil, err
}
