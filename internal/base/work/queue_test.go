package work

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"go.uber.org/goleak"
	"k8s.io/apimachinery/pkg/types"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type owned struct{ namespace, name string }

func (o owned) Namespace() string { return o.namespace }

func TestNamespacesAreServedRoundRobin(t *testing.T) {
	checkRoundRobin(t, func(namespace, name string) types.NamespacedName {
		return types.NamespacedName{Namespace: namespace, Name: name}
	})
	checkRoundRobin(t, func(namespace, name string) owned { return owned{namespace, name} })
}

func checkRoundRobin[K comparable](t *testing.T, key func(namespace, name string) K) {
	t.Helper()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var done []K
	q := NewQueue(Options{Workers: 1}, func(_ context.Context, k K) error {
		done = append(done, k)
		if len(done) == 102 {
			stop()
		}
		return nil
	})
	for i := range 200 {
		q.Add(key("flood", fmt.Sprint(i%100)))
	}
	q.Add(key("quiet", "a"))
	q.Add(key("quiet", "b"))
	q.Run(ctx)
	want := []K{key("flood", "0"), key("quiet", "a"), key("flood", "1"), key("quiet", "b"), key("flood", "2")}
	if !slices.Equal(done[:5], want) || done[101] != key("flood", "99") {
		t.Errorf("the order was %v", done)
	}
}
