// Package deploytest has fakes of what package deploy depends on, for the tests of the console and the janitor.
// They keep everything in memory and start no goroutine, so they work under synctest.
package deploytest

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	clienttesting "k8s.io/client-go/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/call/live"
	"github.com/tenon-faas/tenon/internal/call/versions"
	"github.com/tenon-faas/tenon/internal/store/blobs"
)

// ErrDead is the error of each write after the last that [API.DieAfter] allows.
var ErrDead = errors.New("the console has died")

// API is a fake Kubernetes API that gives each new object a UID and a creation time. It can stop taking writes,
// which is what the death of a console looks like to the stored objects.
type API struct {
	client.Client
	// AfterWrite, unless it is nil, is called after each write.
	AfterWrite func()
	writesLeft atomic.Int64
}

// NewAPI returns an API with no objects.
func NewAPI(t testing.TB) *API {
	scheme := runtime.NewScheme()
	err := errors.Join(corev1.AddToScheme(scheme), fissionv1.AddToScheme(scheme), tenonv1.AddToScheme(scheme))
	if err != nil {
		t.Fatal(err)
	}
	// The default tracker also keeps managed fields, which makes each write many times slower.
	tracker := clienttesting.NewObjectTracker(scheme, serializer.NewCodecFactory(scheme).UniversalDecoder())
	api := &API{Client: fake.NewClientBuilder().WithScheme(scheme).WithObjectTracker(tracker).Build()}
	api.Revive()
	return api
}

// DieAfter lets so many more writes succeed.
func (a *API) DieAfter(writes int) { a.writesLeft.Store(int64(writes)) }

// Revive lets every write succeed again, and reports whether one has failed since DieAfter.
func (a *API) Revive() (died bool) { return a.writesLeft.Swap(math.MaxInt64) < 0 }

func (a *API) write(do func() error) error {
	left := a.writesLeft.Add(-1)
	if left < 0 {
		return ErrDead
	}
	if a.AfterWrite != nil {
		defer a.AfterWrite()
	}
	return do()
}

// Create implements [client.Writer].
func (a *API) Create(ctx context.Context, obj client.Object, opts ...client.CreateOption) error {
	obj.SetUID(types.UID(rand.Text()))
	obj.SetCreationTimestamp(metav1.Now())
	return a.write(func() error { return a.Client.Create(ctx, obj, opts...) })
}

// Update implements [client.Writer].
func (a *API) Update(ctx context.Context, obj client.Object, opts ...client.UpdateOption) error {
	return a.write(func() error { return a.Client.Update(ctx, obj, opts...) })
}

// Patch implements [client.Writer].
func (a *API) Patch(ctx context.Context, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
	return a.write(func() error { return a.Client.Patch(ctx, obj, patch, opts...) })
}

// Delete implements [client.Writer]. Unlike the fake client, it honours a precondition on the UID.
func (a *API) Delete(ctx context.Context, obj client.Object, opts ...client.DeleteOption) error {
	return a.write(func() error {
		wanted := (&client.DeleteOptions{}).ApplyOptions(opts).Preconditions
		stored := obj.DeepCopyObject().(client.Object)
		exists := a.Get(ctx, client.ObjectKeyFromObject(obj), stored) == nil
		if exists && wanted != nil && wanted.UID != nil && *wanted.UID != stored.GetUID() {
			return apierrors.NewConflict(schema.GroupResource{}, obj.GetName(), errors.New("it has another UID"))
		}
		return a.Client.Delete(ctx, obj, opts...)
	})
}

// Archives is a storage that enforces no quota and frees nothing. The zero value is ready to use.
type Archives struct {
	// contents holds a []byte for each id.
	contents sync.Map
}

// PutWithin stores an archive.
func (a *Archives) PutWithin(_ context.Context, _ blobs.Quota, content *io.SectionReader) (id, sum string, err error) {
	var data bytes.Buffer
	sum, err = blobs.Copy(&data, io.NewSectionReader(content, 0, content.Size()))
	id = strings.ToLower(rand.Text())
	a.contents.Store(id, data.Bytes())
	return id, sum, err
}

// Open returns an archive.
func (a *Archives) Open(_ context.Context, id string) (io.ReadCloser, error) {
	data, ok := a.contents.Load(id)
	if !ok {
		return nil, blobs.ErrNotFound
	}
	return io.NopCloser(bytes.NewReader(data.([]byte))), nil
}

// Usage says that nothing is used.
func (*Archives) Usage(context.Context, blobs.UsageQuery) (blobs.Usage, error) {
	return blobs.Usage{}, nil
}

// Release does nothing.
func (*Archives) Release(context.Context, []fissionv1.Blob) error { return nil }

// Observers confirm every change at once or, if Silent is set, none.
type Observers struct{ Silent bool }

// Await reports whether the change is confirmed.
func (o Observers) Await(context.Context, live.Change) bool { return !o.Silent }

// Loader loads with a function of the test's. With none, every version loads.
type Loader func(ctx context.Context, key versions.Key) error

// Load implements [versions.Loader].
func (l Loader) Load(ctx context.Context, _ string, key versions.Key) error {
	if l == nil {
		return nil
	}
	return l(ctx, key)
}

// Logs has no lines to drop.
type Logs struct{}

// Forget does nothing.
func (Logs) Forget(context.Context, types.UID, types.UID) error { return nil }
