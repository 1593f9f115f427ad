package deploy

import (
	"context"
	"fmt"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/testenv"
)

// metered counts the objects that are read. Like the API server, it cuts a list at its limit and says how many
// are left.
type metered struct {
	client.Client
	objects atomic.Int64
}

func (m *metered) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	m.objects.Add(1)
	return m.Client.Get(ctx, key, obj, opts...)
}

func (m *metered) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	options := (&client.ListOptions{}).ApplyOptions(opts)
	if err := m.Client.List(ctx, list, client.InNamespace(options.Namespace)); err != nil {
		return err
	}
	items, err := meta.ExtractList(list)
	if err != nil {
		return err
	}
	if left := int64(len(items)) - options.Limit; options.Limit > 0 && left > 0 {
		items = items[:options.Limit]
		list.SetRemainingItemCount(&left)
	}
	m.objects.Add(int64(len(items)))
	return meta.SetList(list, items)
}

// decliningIndex answers no lookup.
type decliningIndex struct{}

func (decliningIndex) Lookup(context.Context, Query) ([]string, bool) { return nil, false }

// listingIndex is always up to date, since it lists through Objects whose reads are not counted.
type listingIndex struct{ *Objects }

func namesOf[T any, P object[T]](items []T, err error) (names []string, ok bool) {
	for i := range items {
		names = append(names, P(&items[i]).GetName())
	}
	return names, err == nil
}

func (l listingIndex) Lookup(ctx context.Context, q Query) ([]string, bool) {
	switch q.Relation {
	case functionsByPackage:
		return namesOf(l.functionsOf(ctx, shop, q.Key, q.Written))
	case packagesByFunction:
		return namesOf(l.PackagesOf(ctx, shop, q.Key))
	case triggersByFunction:
		return namesOf(l.triggersOf(ctx, shop, q.Key))
	case versionsByFunction:
		var list fissionv1.FunctionVersionList
		err := l.Client.List(ctx, &list, client.MatchingLabels{fissionv1.FunctionNameLabel: q.Key})
		return namesOf(list.Items, err)
	case aliasesByFunction:
		return nil, true
	case triggersByRoute:
		return namesOf(l.triggersAt(ctx, shop, q.Key, q.Written))
	}
	return namesOf(l.timersOf(ctx, shop, q.Key))
}

func TestAChangeReadsNoneOfTheOtherFunctions(t *testing.T) {
	reads := map[int][]int64{}
	for _, others := range []int{60, 200} {
		w, api := newWriter(t)
		plans := plan.Builtin(0)
		plans[plan.Standard].Quotas = plan.Quotas{Functions: 1000, Packages: 1000, HTTPTriggers: 1000}
		w.Plans = tenant.NewPlans(plans)
		for i := range others {
			name := fmt.Sprint("other-", i)
			for _, obj := range []client.Object{
				&fissionv1.Function{ObjectMeta: labelledMeta(shop, name, name)},
				&fissionv1.Package{ObjectMeta: labelledMeta(shop, name, name)},
				&fissionv1.TimeTrigger{ObjectMeta: objectMeta(shop, name)}, newTrigger(shop, name),
				&fissionv1.FunctionVersion{ObjectMeta: objectMeta(shop, name)},
				&fissionv1.FunctionAlias{ObjectMeta: objectMeta(shop, name)},
			} {
				testenv.Must(t, api.Create(t.Context(), obj))
			}
		}
		meter := &metered{Client: api}
		w.Client = meter
		w.Index = listingIndex{&Objects{Client: api, Index: decliningIndex{}}}
		move := func(t *testing.T, w *Writer) error { return deployWith(t, w, "moved", Changes{Route: "/moved"}) }
		for _, change := range []func(*testing.T, *Writer) error{create, replace, move, erase} {
			testenv.Must(t, change(t, w))
			reads[others] = append(reads[others], meter.objects.Swap(0))
		}
		var packages fissionv1.PackageList
		testenv.Must(t, w.List(t.Context(), shop, &packages))
		if len(packages.Items) != others {
			t.Errorf("of %d other Packages, %d are left", others, len(packages.Items))
		}
	}
	if !slices.Equal(reads[60], reads[200]) {
		t.Errorf("objects read by a create, two updates and a delete, by the number of other functions: %v", reads)
	}
}

func TestAConsoleListsWhenTheLeaderCannotTell(t *testing.T) {
	leader := httptest.NewServer(&CacheIndex{relations: map[string]func(context.Context, Query) ([]string, bool){
		triggersByFunction: func(_ context.Context, q Query) ([]string, bool) {
			return []string{q.Key + "-route"}, q.Count == 100
		},
	}})
	defer leader.Close()
	index := RemoteIndex{Client: leader.Client(), URL: leader.URL}
	lookUp := func(relation string, count int64) string {
		names, ok := index.Lookup(t.Context(), Query{Relation: relation, Key: "f", Count: count})
		return fmt.Sprint(names, ok)
	}
	got := []string{lookUp(triggersByFunction, 100), lookUp(triggersByFunction, 101), lookUp("of a later release", 100)}
	leader.Close()
	got = append(got, lookUp(triggersByFunction, 100))
	if want := "[f-route] true, [] false, [] false, [] false"; strings.Join(got, ", ") != want {
		t.Errorf("up to date, behind, unknown and away: got %q, want %s", got, want)
	}
}
