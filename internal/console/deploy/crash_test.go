package deploy

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/call/live"
	"github.com/tenon-faas/tenon/internal/store/blobs"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/testenv"
)

var (
	shop    = tenant.Tenant{Name: "fission-a3f9c1b2d4e6f8a1", Console: true, Plan: plan.Standard}
	errDead = errors.New("the console has died")
)

// mortal is the API as a console has it that dies after so many writes.
type mortal struct {
	client.Client
	writes int
	// written, unless it is nil, is called after each write.
	written func()
}

func (m *mortal) write(do func() error) error {
	if m.writes--; m.writes < 0 {
		return errDead
	}
	if m.written != nil {
		defer m.written()
	}
	return do()
}

func (m *mortal) Create(ctx context.Context, obj client.Object, opts ...client.CreateOption) error {
	obj.SetUID(types.UID(rand.Text()))
	obj.SetCreationTimestamp(metav1.Now())
	return m.write(func() error { return m.Client.Create(ctx, obj, opts...) })
}

func (m *mortal) Update(ctx context.Context, obj client.Object, opts ...client.UpdateOption) error {
	return m.write(func() error { return m.Client.Update(ctx, obj, opts...) })
}

func (m *mortal) Patch(ctx context.Context, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
	return m.write(func() error { return m.Client.Patch(ctx, obj, patch, opts...) })
}

func (m *mortal) Delete(ctx context.Context, obj client.Object, opts ...client.DeleteOption) error {
	return m.write(func() error { return m.Client.Delete(ctx, obj, opts...) })
}

// elsewhere is storage, the logs and the routers.
type elsewhere struct{ Archives }

func (elsewhere) Usage(context.Context, blobs.UsageQuery) (blobs.Usage, error) {
	return blobs.Usage{}, nil
}

func (elsewhere) PutWithin(context.Context, blobs.Quota, *io.SectionReader) (id, sum string, err error) {
	return rand.Text(), "sum", nil
}
func (elsewhere) Release(context.Context, []tenonv1.Blob) error      { return nil }
func (elsewhere) Await(context.Context, live.Change) bool            { return true }
func (elsewhere) Forget(context.Context, types.UID, types.UID) error { return nil }

const immortal = 1 << 20

func newService(t *testing.T) (*Service, *mortal) {
	scheme := runtime.NewScheme()
	testenv.Must(t, errors.Join(corev1.AddToScheme(scheme), fissionv1.AddToScheme(scheme), tenonv1.AddToScheme(scheme)))
	api := &mortal{Client: fake.NewClientBuilder().WithScheme(scheme).Build(), writes: immortal}
	return &Service{
		Client: api, Archives: elsewhere{}, Witnesses: elsewhere{}, Logs: elsewhere{},
		Plans: tenant.NewPlans(plan.Builtin(0)), MaxMemory: 1 << 30, Log: slog.New(slog.DiscardHandler),
	}, api
}

func create(t *testing.T, s *Service) error {
	_, err := s.Create(t.Context(), shop, New{Name: "f", Language: "nodejs", Code: Code{Text: "old"}})
	return err
}

func replace(t *testing.T, s *Service) error {
	_, err := s.Replace(t.Context(), shop, "f", Code{Text: "new"}, Changes{})
	return err
}

func erase(t *testing.T, s *Service) error {
	_, err := s.Delete(t.Context(), shop, "f")
	return err
}

// atEachWrite has a console die at each write of a change in turn. It returns what the leader and a
// tenant's next step, which may be nil, make of that: the tenant's objects, for each outcome once.
func atEachWrite(t *testing.T, before, change, next func(*testing.T, *Service) error) (outcomes []string) {
	for writes, died := 0, true; died; writes++ {
		synctest.Test(t, func(t *testing.T) {
			s, api := newService(t)
			if before != nil {
				testenv.Must(t, before(t, s))
			}
			api.writes = writes
			if err := change(t, s); err != nil && !errors.Is(err, errDead) {
				t.Fatal(err)
			}
			died, api.writes = api.writes < 0, immortal
			time.Sleep(time.Minute)
			var outcome string
			if next != nil {
				outcome = "acknowledged: "
				if err := next(t, s); err != nil {
					refused, _ := errors.AsType[*apierror.Error](err)
					outcome = http.StatusText(refused.Status) + ": "
				}
				time.Sleep(time.Minute)
			}
			testenv.Must(t, errors.Join(s.Expire(t.Context(), shop, "f"), s.removeStrays(t.Context(), shop, "f")))
			var functions fissionv1.FunctionList
			var settings tenonv1.FunctionSettingsList
			var triggers fissionv1.HTTPTriggerList
			var packages fissionv1.PackageList
			for _, list := range []client.ObjectList{&functions, &settings, &triggers, &packages} {
				testenv.Must(t, s.List(t.Context(), shop, list))
			}
			outcome += fmt.Sprint(len(functions.Items), len(settings.Items), len(triggers.Items))
			for _, pkg := range packages.Items {
				outcome += " " + string(pkg.Spec.Deployment.Literal)
			}
			outcomes = append(outcomes, outcome)
		})
	}
	return slices.Compact(outcomes)
}

func TestAChangeThatIsCutShortIsWholeOrNothing(t *testing.T) {
	// An outcome has the numbers of Functions, FunctionSettings and HTTPTriggers, and each Package's code.
	for _, tt := range []struct {
		name                 string
		before, change, next func(*testing.T, *Service) error
		want                 string
	}{
		{"a create", nil, create, nil, "0 0 0, 1 1 1 old"},
		{"an update", create, replace, nil, "1 1 1 old, 1 1 1 new"},
		{"a delete", create, erase, nil, "1 1 1 old, 0 0 0"},
		{"a create, and an update before the leader has come", nil, create, replace, "Not Found: 0 0 0, acknowledged: 1 1 1 new"},
		{"a delete, and an update before the leader has come", create, erase, replace, "acknowledged: 1 1 1 new, Not Found: 0 0 0"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			if got := strings.Join(atEachWrite(t, tt.before, tt.change, tt.next), ", "); got != tt.want {
				t.Errorf("got  %s\nwant %s", got, tt.want)
			}
		})
	}
}

func TestStraysAreOnlyWhatAnUpdateHasLeft(t *testing.T) {
	now := time.Now()
	pkg := func(name, madeFor string, age time.Duration) *fissionv1.Package {
		p := &fissionv1.Package{ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: metav1.NewTime(now.Add(-age))}}
		p.Labels = map[string]string{functionLabel: madeFor}
		return p
	}
	var functions []*fissionv1.Function
	for name, runs := range map[string]string{"f": "f-2", "borrower": "f-lent", "recent": "recent-2", "own": "by-hand"} {
		fn := &fissionv1.Function{ObjectMeta: metav1.ObjectMeta{Name: name}}
		fn.Spec.Package.PackageRef.Name = runs
		functions = append(functions, fn)
	}
	due, next := strays([]*fissionv1.Package{
		pkg("f-1", "f", time.Hour), pkg("f-2", "f", time.Minute), pkg("f-on-its-way", "f", time.Second), pkg("f-lent", "f", time.Hour),
		pkg("recent-1", "recent", time.Hour), pkg("recent-2", "recent", 5*time.Second),
		pkg("own-1", "own", time.Hour), pkg("by-hand", "", time.Hour), pkg("unused", "", time.Hour), pkg("imported", "not-yet", time.Hour),
	}, functions, now)
	if len(due) != 1 || due[0].Name != "f-1" || next.Sub(now) != creatingTime-5*time.Second {
		t.Errorf("%v are due, and the next in %s", due, next.Sub(now))
	}
}
