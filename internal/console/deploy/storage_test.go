package deploy

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/store/blobs"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/testenv"
)

// hundreds is a storage in which each archive has 100 bytes.
type hundreds struct {
	Archives
	used int64
}

func (h hundreds) Usage(_ context.Context, query blobs.UsageQuery) (blobs.Usage, error) {
	usage := blobs.Usage{Used: h.used, Sizes: map[string]int64{}}
	for _, id := range query.IDs {
		usage.Sizes[id] = 100
	}
	return usage, nil
}

// functionOf has a revision for each letter, which names its archive. The last is the current one.
func functionOf(archives, buildLog string) *Function {
	f := &Function{Function: &fissionv1.Function{}, Settings: &tenonv1.FunctionSettings{}, Package: &fissionv1.Package{}}
	f.Spec.Package.PackageRef.Name = "current"
	f.Package.Status.BuildLog = buildLog
	for i, letter := range archives {
		blob := fissionv1.Blob{URL: blobs.URL(strings.Repeat(string(letter), 26))}
		if i == len(archives)-1 {
			f.Package.Spec.Deployment = archiveAt(blob)
			break
		}
		revision := tenonv1.Revision{Number: i + 1, Package: fmt.Sprint(i), Deployment: &blob}
		f.Settings.Spec.Revisions = append(f.Settings.Spec.Revisions, revision)
	}
	return f
}

func TestAnUpdateEvictsNoMoreRevisionsThanItNeeds(t *testing.T) {
	const refused = -1
	plans := tenant.NewPlans(plan.Builtin(0))
	testenv.Must(t, plans.Load([]byte("plans: {standard: {quotas: {storage: 1000}}}")))
	for _, tt := range []struct {
		name, archives, buildLog string
		used, size               int64
		build                    bool
		through                  int
	}{
		{name: "it fits", archives: "abc", used: 900, size: 100},
		{name: "the oldest makes room", archives: "abc", used: 950, size: 100, through: 1},
		{name: "a rollback keeps the oldest archive", archives: "abac", used: 950, size: 100, through: 2},
		{name: "the current one goes last", archives: "abc", used: 1000, size: 300, through: 3},
		{name: "nothing goes in vain", archives: "abc", used: 1000, size: 301, through: refused},
		{name: "over a lowered limit, use does not grow", archives: "abc", used: 5000, size: 100, through: 1},
		{name: "a build needs room for its result", archives: "abc", used: 950, size: 10, build: true, through: 1},
		{name: "what serves during a build stays", archives: "abc", used: 1000, size: 300, build: true, through: refused},
		{name: "a result did not fit", archives: "abc", buildLog: blobs.QuotaMessage, used: 500, size: 1, build: true, through: 2},
	} {
		w := &Writer{archives: hundreds{used: tt.used}, Plans: plans}
		code := &storedCode{build: tt.build}
		f := functionOf(tt.archives, tt.buildLog)
		q, err := w.fitInQuota(t.Context(), tenant.Tenant{Name: "t", Plan: plan.Standard}, f, code, tt.size)
		got := code.evicts.through
		if apierror.HasStatus(err, http.StatusForbidden) {
			got = refused
		} else if err != nil || q.Check(tt.used, tt.size) != nil {
			t.Errorf("%s: storage would refuse it under %+v: %v", tt.name, q, err)
		}
		if got != tt.through {
			t.Errorf("%s: revisions go up to %d, want %d", tt.name, got, tt.through)
		}
	}
}
