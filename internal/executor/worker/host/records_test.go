package host

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/executor/worker"
	"github.com/tenon-faas/tenon/internal/executor/worker/wire"
	"github.com/tenon-faas/tenon/internal/record/logs"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/test/testenv"
)

// recordsFixture is a worker's records, served in HTTP/2, and the stores of the controllers that fetch them.
type recordsFixture struct {
	*records
	t      *testing.T
	server *httptest.Server

	mu sync.Mutex
	// got lists what has reached the stores. The storage of the tenant stalled takes nothing.
	got     []string
	stalled string
}

func newRecordsFixture(t *testing.T, tenants ...string) *recordsFixture {
	f := &recordsFixture{records: newRecords(slog.New(slog.DiscardHandler)), t: t}
	for _, name := range tenants {
		f.hold(wire.Tenant{Name: name, UID: tenantNamed(name).UID, Pass: "pass of " + name})
	}
	f.server = httptest.NewUnstartedServer(f.records)
	f.server.EnableHTTP2 = true
	f.server.StartTLS()
	t.Cleanup(f.server.Close)
	return f
}

func tenantNamed(name string) tenant.Tenant {
	return tenant.Tenant{Name: name, UID: "uid-" + types.UID(name)}
}

func (f *recordsFixture) print(name, text string) {
	f.logs.Note(logs.Source{Tenant: tenantNamed(name).UID, Function: "f", Instance: "i"}, text)
}

// lead starts a controller, which knows every pass but that of the tenant stranger.
func (f *recordsFixture) lead() (stop func()) {
	do := func(ctx context.Context, pattern string, body io.Reader) (*http.Response, error) {
		method, path, _ := strings.Cut(pattern, " ")
		request, err := http.NewRequestWithContext(ctx, method, f.server.URL+path, body)
		if err != nil {
			return nil, err
		}
		return f.server.Client().Do(request)
	}
	vouches := func(o wire.Owner) bool { return o.Pass == "pass of "+o.Name && o.Name != "stranger" }
	return lifecycle.Start(f.t.Context(), func(ctx context.Context) {
		_ = worker.Records{Logs: f, CPU: billed{f}}.Copy(ctx, do, vouches)
	})
}

func (f *recordsFixture) Put(ctx context.Context, m logs.Message) error {
	text := strings.Fields(string(m.Body))[2]
	f.mu.Lock()
	f.got = append(f.got, fmt.Sprintf("%s again=%t", text, m.Again))
	stalled := m.Source.Tenant == tenantNamed(f.stalled).UID
	f.mu.Unlock()
	if stalled {
		<-ctx.Done()
		return ctx.Err()
	}
	return nil
}

type billed struct{ *recordsFixture }

func (billed) Current(t tenant.Tenant) (tenant.Tenant, bool) { return t, t.Name != "deleted" }

func (b billed) Record(t tenant.Tenant, function string, used time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.got = append(b.got, fmt.Sprint(t.Name, "/", function, " ", used))
}

func (f *recordsFixture) stall(name string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.stalled = name
}

func (f *recordsFixture) await(want string) {
	f.t.Helper()
	testenv.Eventually(f.t, func() error {
		f.mu.Lock()
		defer f.mu.Unlock()
		if got := strings.Join(f.got, ", "); got != want {
			return fmt.Errorf("the stores have %q, and not %q", got, want)
		}
		f.got = nil
		return nil
	})
}

func TestLinesWaitForALeaderAndAreSentAgainUntilStored(t *testing.T) {
	f := newRecordsFixture(t, "slow", "quick")
	f.stall("slow")
	f.print("slow", "first")
	stop := f.lead()
	f.await("first again=false")
	f.print("slow", "second")
	f.print("quick", "other") // which the stalled tenant does not hold up
	f.await("other again=false")
	testenv.Eventually(t, func() error {
		o := f.recordOutbox
		o.mu.Lock()
		defer o.mu.Unlock()
		if len(o.unconfirmed) != 1 {
			return fmt.Errorf("%d records are unconfirmed", len(o.unconfirmed))
		}
		return nil
	})
	stop()

	f.stall("")
	defer f.lead()()
	f.close(time.Minute)
	f.await("first again=true, second again=false")
}

func TestCPUTimeAddsUpWithNoLeaderAndIsBilledOnce(t *testing.T) {
	f := newRecordsFixture(t, "shop", "deleted", "stranger")
	for _, name := range []string{"shop", "shop", "deleted", "stranger", "never-held"} {
		f.Record(tenantNamed(name), "f", time.Second)
	}
	f.print("stranger", "forged")
	defer f.lead()()
	f.await("shop/f 2s")
	f.Record(tenantNamed("shop"), "f", time.Millisecond)
	f.close(time.Minute)
	f.await("shop/f 1ms")
}

func TestALeaderThatConfirmsNothingLosesOnlyOneReportOfCPUTime(t *testing.T) {
	o := newRecordOutbox()
	silent := o.replaceReader(func() {})
	for _, taken := range []int{1, 0, 0} {
		o.addCPU(wire.Owner{Name: "shop"}, "f", time.Second)
		testenv.Equal(t, "records for the silent leader", len(o.take(silent)), taken)
	}
	next := o.take(o.replaceReader(func() {}))
	testenv.Equal(t, "records for the next", len(next), 1)
	testenv.Equal(t, "their time", next[0].CPU["f"], 2*time.Second)
}

func TestTheSamplerLearnsOfAMonthlyCap(t *testing.T) {
	f := newRecordsFixture(t, "shop")
	defer f.close(0)
	shop := tenantNamed("shop")
	for _, capped := range []bool{true, false} {
		f.setCapped(shop.UID, capped)
		shop, _ = f.Current(shop)
		testenv.Equal(t, "capped", shop.Capped != "", capped)
	}
}
