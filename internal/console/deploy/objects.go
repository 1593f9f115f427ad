package deploy

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/call/live"
	"github.com/tenon-faas/tenon/internal/console/versioning"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/quota"
)

const (
	// FunctionLabel marks the objects that the console has made for a function. Its value is the function's name.
	FunctionLabel = versioning.ConsoleLabel
	// WriteTimeout bounds the writes of one change. A caller that hangs up does not cut them short.
	WriteTimeout = 30 * time.Second
	// The pages of a list are small, since a Package can hold 700 KB of code, and settings 128 KiB of variables.
	pageSize, packagePageSize = 32, 10
)

// Observers are the routers and the executor, which serve calls from their caches of the objects.
type Observers interface {
	// Await reports whether every observer has seen the change within a few seconds.
	Await(ctx context.Context, change live.Change) bool
}

// Logs drops what a function has printed.
type Logs interface {
	Forget(ctx context.Context, tenant, function types.UID) error
}

// Objects reads, publishes and removes the objects of functions. It is the part that the [Writer] shares with the
// janitor, and so takes no lock and knows no plan. Every field is required.
type Objects struct {
	Client    client.Client
	Index     Index
	Archives  Archives
	Observers Observers
	Logs      Logs
	Log       *slog.Logger
}

func (o *Objects) store() *versioning.Store {
	return &versioning.Store{Client: o.Client, Archives: o.Archives, Observers: o.Observers, Index: o}
}

// detach returns a context for writes, which goes on after the caller has hung up.
func detach(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), WriteTimeout)
}

func retryOnConflict(write func() error) error {
	backoff := wait.Backoff{Steps: 12, Duration: 2 * time.Millisecond, Factor: 1.6, Jitter: 1}
	return retry.RetryOnConflict(backoff, write)
}

// bestEffort runs a step that a change can do without, such as clearing up after it. A failure is only logged.
func (o *Objects) bestEffort(ctx context.Context, t tenant.Tenant, what string, do func(context.Context) error) {
	ctx, cancel := detach(ctx)
	defer cancel()
	if err := do(ctx); err != nil {
		o.Log.Warn("could not "+what, "namespace", t.Name, "error", err)
	}
}

// releaseArchives frees the archives that no object names. What it fails to free, storage's pruner frees later.
func (o *Objects) releaseArchives(ctx context.Context, t tenant.Tenant, archives []fissionv1.Blob) {
	if len(archives) > 0 {
		o.bestEffort(ctx, t, "free archives", func(ctx context.Context) error {
			return o.Archives.Release(ctx, archives)
		})
	}
}

func objectMeta(t tenant.Tenant, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: t.Name, Name: name}
}

// labelledMeta returns the metadata of an object that the console makes for a function.
func labelledMeta(t tenant.Tenant, function, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: t.Name, Name: name, Labels: map[string]string{FunctionLabel: function}}
}

// find returns nil for an object that does not exist, and for a name that no object can have.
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
func (o *Objects) List(ctx context.Context, t tenant.Tenant, list client.ObjectList) error {
	return o.Client.List(ctx, list, client.InNamespace(t.Name))
}

// Each visits the tenant's objects of one kind, in the order of their names. It holds one page of them at a time.
func (o *Objects) Each(
	ctx context.Context, t tenant.Tenant, empty client.ObjectList, visit func(client.Object) error,
) error {
	size := int64(pageSize)
	if _, large := empty.(*fissionv1.PackageList); large {
		size = packagePageSize
	}
	for next := ""; ; {
		page := empty.DeepCopyObject().(client.ObjectList)
		err := o.Client.List(ctx, page, client.InNamespace(t.Name), client.Limit(size), client.Continue(next))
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

// deleteExact deletes this very object, and not a later one of the same name. It reports false if the object was
// already gone.
func (o *Objects) deleteExact(ctx context.Context, obj client.Object) (removed bool, err error) {
	err = o.Client.Delete(ctx, obj, client.Preconditions{UID: new(obj.GetUID())})
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return false, nil
	}
	return err == nil, err
}

// createNew creates an object, and refuses a name that is taken. kind is what the refusal calls the object.
func (o *Objects) createNew(ctx context.Context, kind string, obj client.Object) error {
	err := quota.Create(ctx, o.Client, obj)
	if apierrors.IsAlreadyExists(err) {
		return nameTaken(kind, obj.GetName())
	}
	return err
}

// ignoreNotFound returns nil for a 404 of the console's.
func ignoreNotFound(err error) error {
	if apierror.HasStatus(err, http.StatusNotFound) {
		return nil
	}
	return err
}

func nameTaken(kind, name string) error {
	return apierror.Conflict("the %s %q already exists; update or delete it, or choose another name", kind, name)
}

// conflict returns the error that makes retryOnConflict start a change again, from the objects as they are by then.
func conflict(name string) error {
	resource := schema.GroupResource{Resource: "functions"}
	return apierrors.NewConflict(resource, name, errors.New("another change is under way"))
}

// mergeIfUnchanged returns a patch that fails with a conflict if the object has been written since before was read.
func mergeIfUnchanged(before client.Object) client.Patch {
	return client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})
}
