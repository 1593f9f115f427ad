package watch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"pgregory.net/rapid"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/call/invoke"
	"github.com/tenon-faas/tenon/test/testenv"
)

// runFor runs the runner for d on the synctest clock, and stops it.
func (w *fixture) runFor(t *testing.T, d time.Duration) {
	defer lifecycle.Start(t.Context(), w.runner.run)()
	time.Sleep(d)
}

func (w *fixture) expectReason(t *testing.T, want string) {
	t.Helper()
	if got := w.runner.state().verdict; got.Reason != want {
		t.Errorf("the verdict is %+v, want %s", got, want)
	}
}

func TestACallIsShapedAsInFission(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newFixture()
		w.write(watch.Added, "a", "1", "x")
		w.runFor(t, time.Second)
		got := fmt.Sprint(w.request.Method, w.request.URL, w.request.Header, w.target.Tenant, "/", w.target.Function, w.target.Headers)
		want := "POST/ map[Content-Type:[application/json] X-Kubernetes-Event-Type:[ADDED] " +
			"X-Kubernetes-Object-Type:[Service]]acme/listener[[X-Fission-Watch-Name services]]"
		if got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
		if !strings.HasPrefix(w.body, "{\n    \"apiVersion\"") || !strings.HasSuffix(w.body, "\n}\n") {
			t.Errorf("the body is %q", w.body)
		}
	})
}

func TestADroppedWatchGoesOnWhereItWas(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newFixture()
		w.write(watch.Added, "a", "1", "old")
		w.write(watch.Modified, "a", "1", "x")
		defer lifecycle.Start(t.Context(), w.runner.run)()
		time.Sleep(time.Second)
		w.expect(t, "ADDED a=x")

		w.locked(func() { w.broken = errors.New("connection refused") })
		w.write(watch.Modified, "a", "1", "y")
		w.write(watch.Added, "b", "2", "x")
		w.write(watch.Deleted, "b", "2", "last")
		time.Sleep(time.Hour)
		w.expect(t)
		w.expectReason(t, "WatchFailed")

		w.locked(func() { w.broken = nil })
		time.Sleep(time.Minute)
		w.expect(t, "MODIFIED a=y", "ADDED b=x", "DELETED b=last")
		w.expectReason(t, "Watching")
		w.locked(func() {
			if w.lists != 1 {
				t.Errorf("%d lists", w.lists)
			}
		})
	})
}

func TestAfterA410OnlyTheDifferencesAreSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newFixture()
		for _, name := range []string{"changed", "gone", "remade", "same"} {
			w.write(watch.Added, name, name, "x")
		}
		w.runFor(t, time.Second)
		w.expect(t, "ADDED changed=x", "ADDED gone=x", "ADDED remade=x", "ADDED same=x")
		w.write(watch.Modified, "changed", "changed", "y")
		w.write(watch.Modified, "changed", "changed", "z")
		w.write(watch.Deleted, "gone", "gone", "y")
		w.write(watch.Deleted, "remade", "remade", "y")
		w.write(watch.Added, "remade", "again", "z")
		w.write(watch.Added, "new", "new", "x")
		w.compact()
		w.runFor(t, time.Minute)
		w.expect(t, "MODIFIED changed=z", "ADDED new=x", "DELETED remade=x", "ADDED remade=z", "DELETED gone=x")
	})
}

func TestOnlyEventsThatReachedNobodyAreSentAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, limited := newFixture(), 0
		w.answer = func(response http.ResponseWriter, obj sent) {
			switch obj.Metadata.Name {
			case "a-500":
				response.WriteHeader(http.StatusInternalServerError)
			case "b-crash":
				response.Header().Set(invoke.ReachedHeader, "true")
				invoke.Refuse(response, apierror.New(http.StatusBadGateway, "it crashed"))
			case "c-limited":
				limited++
				if limited < 2*maxTries {
					invoke.Refuse(response, apierror.New(http.StatusTooManyRequests, "slow down"))
				}
			case "d-unsent":
				response.Header().Set(invoke.OutcomeHeader, invoke.Failed)
				invoke.Refuse(response, apierror.New(http.StatusBadGateway, "it cannot load"))
			case "e-large":
				response.Header().Set(invoke.OutcomeHeader, invoke.Failed)
				invoke.Refuse(response, apierror.New(http.StatusRequestEntityTooLarge, "too large"))
			}
		}
		var want []string
		for name, calls := range map[string]int{
			"a-500": 1, "b-crash": 1, "c-limited": 2 * maxTries, "d-unsent": maxTries, "e-large": 1, "f": 1,
		} {
			w.write(watch.Added, name, name, "")
			want = append(want, slices.Repeat([]string{"ADDED " + name + "="}, calls)...)
		}
		slices.Sort(want)
		w.runFor(t, time.Hour)
		w.expect(t, want...)
		if got := strings.Join(w.dead, "|"); got != "ADDED of a-500|ADDED of b-crash|ADDED of d-unsent|ADDED of e-large" {
			t.Errorf("dead letters: %s", got)
		}
	})
}

func TestAnEventThatWaitsOutlastsAStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newFixture()
		w.runFor(t, time.Second)
		w.write(watch.Added, "a", "1", "x")
		w.answer = func(response http.ResponseWriter, _ sent) {
			invoke.Refuse(response, apierror.New(http.StatusForbidden, "suspended"))
		}
		w.runFor(t, time.Millisecond)
		w.expect(t, "ADDED a=x")
		w.answer = func(http.ResponseWriter, sent) {}
		w.runFor(t, time.Minute)
		w.expect(t, "ADDED a=x")
	})
}

func TestCallsAreHeldToARate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newFixture()
		w.runFor(t, time.Second)
		for range 2 * callBurst {
			w.write(watch.Modified, "a", "1", "x")
		}
		w.runFor(t, 2*time.Second+time.Millisecond)
		if len(w.calls) != callBurst+2*callRate {
			t.Errorf("%d calls in two seconds", len(w.calls))
		}
	})
}

func TestATypeThatIsNotServedEndsTheWatch(t *testing.T) {
	w := newFixture()
	w.broken = apierrors.NewNotFound(schema.GroupResource{}, "")
	w.runner.run(t.Context())
	w.expectReason(t, "TypeNotServed")
}

func TestWhatIsKeptIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, large := newFixture(), strings.Repeat("x", maxKept*2/3)
		w.write(watch.Added, "a", "1", large)
		w.write(watch.Added, "b", "2", large)
		w.runFor(t, time.Second)
		w.calls = nil
		w.write(watch.Deleted, "b", "2", "")
		w.compact()
		w.runFor(t, time.Minute)
		w.expect(t, "DELETED b=")

		for i := range MaxObjects - 1 { // which are gone by the next list
			w.runner.feed.known[fmt.Sprint(i)] = sentObject{last: []byte("{}")}
		}
		w.write(watch.Added, "c", "3", "x")
		w.runFor(t, time.Second)
		w.expect(t)
		w.expectReason(t, "TooManyObjects")
		w.runner.feed.send = func(context.Context, watch.EventType, []byte) error { return nil }
		if err := w.runner.feed.listAndWatch(t.Context()); !errors.Is(err, errTooMany) {
			t.Errorf("the list that finds them gone: %v", err)
		}
		w.runFor(t, time.Second)
		w.expect(t, "ADDED c=x")
		w.expectReason(t, "Watching")
	})
}

// Whatever is dropped, compacted or interrupted, and whichever process leads, each event is consistent with
// the previous event, and the function ends up knowing exactly the objects that exist.
func TestTheFunctionLearnsTheTruth(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h, knows, sendsLeft := &history{}, map[string]string{}, -1
		store := &memoryStore{}
		f := newFeed(h, store)
		f.send = func(_ context.Context, event watch.EventType, body []byte) error {
			sendsLeft--
			if sendsLeft == -1 {
				return context.Canceled
			}
			var obj sent
			_ = json.Unmarshal(body, &obj)
			name, version := obj.Metadata.Name, obj.Metadata.ResourceVersion
			if last, isKnown := knows[name]; isKnown == (event == watch.Added) || (event == watch.Modified && last == version) {
				t.Fatalf("%s of %s at %s, after %q", event, name, version, last)
			}
			knows[name] = version
			if event == watch.Deleted {
				delete(knows, name)
			}
			return nil
		}
		t.Repeat(map[string]func(*rapid.T){
			"write": func(t *rapid.T) {
				name := rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "name")
				if obj := h.at(len(h.log))[name]; obj == nil {
					h.write(watch.Added, name, fmt.Sprint(len(h.log)), "")
				} else {
					h.write(rapid.SampledFrom([]watch.EventType{watch.Modified, watch.Deleted}).Draw(t, "event"), name,
						string(obj.GetUID()), "")
				}
			},
			"new leader": func(*rapid.T) {
				next := newFeed(h, store)
				if err := next.restore(t.Context()); err != nil {
					t.Fatal(err)
				}
				next.send, f = f.send, next
			},
			"compact": func(*rapid.T) { h.compact() },
			"follow": func(t *rapid.T) {
				sendsLeft = rapid.IntRange(-1, 2).Draw(t, "room")
				_ = f.listAndWatch(t.Context())
			},
		})
		sendsLeft = -1
		if err := errors.Join(f.listAndWatch(t.Context()), f.listAndWatch(t.Context())); err != nil {
			t.Fatal(err)
		}
		truth := map[string]string{}
		for name, obj := range h.at(len(h.log)) {
			truth[name] = obj.GetResourceVersion()
		}
		if !maps.Equal(knows, truth) {
			t.Fatalf("the function knows %v, and there is %v", knows, truth)
		}
	})
}

func TestAListThatExpiresHalfwayRepeatsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newFixture()
		var want []string
		for i := range 2*pageSize + 1 {
			name := fmt.Sprintf("s%03d", i)
			w.write(watch.Added, name, name, "")
			want = append(want, "ADDED "+name+"=")
		}
		w.answer = func(_ http.ResponseWriter, obj sent) {
			if obj.Metadata.Name == "s001" {
				w.write(watch.Added, "z", "z", "")
				w.compact()
			}
		}
		w.runFor(t, time.Minute)
		w.expect(t, append(want, "ADDED z=")...)
	})
}

func TestWhichPodsFeedBack(t *testing.T) {
	trigger := func(kind, function string) *fissionv1.KubernetesWatchTrigger {
		return &fissionv1.KubernetesWatchTrigger{
			Spec: fissionv1.KubernetesWatchTriggerSpec{Type: kind, FunctionReference: fissionv1.FunctionReference{Name: function}},
		}
	}
	triggers := []*fissionv1.KubernetesWatchTrigger{trigger("pod", "ping"), trigger("Pod", "pong"), trigger("job", "jobs")}
	for function, want := range map[string]bool{"": true, "ping": true, "pong": true, "jobs": false, "worker": false} {
		var pod unstructured.Unstructured
		pod.SetLabels(map[string]string{"functionName": function})
		if feedsBack(&pod, triggers) {
			t.Errorf("a pod that is not Tenon's is hidden, as %q", function)
		}
		pod.SetLabels(map[string]string{"functionName": function, kube.InstanceLabel: "true"})
		if feedsBack(&pod, triggers) != want {
			t.Errorf("an instance of %q: hidden is %t", function, !want)
		}
	}
}

func TestAnAgentsSecretsAreTakenOut(t *testing.T) {
	var pod unstructured.Unstructured
	testenv.Must(t, pod.UnmarshalJSON([]byte(`{"kind":"Pod","apiVersion":"v1",
		"metadata":{"annotations":{"tenon.dev/seal":"SECRET","note":"KEPT"}},"spec":{
		"initContainers":[{"env":[{"name":"TENON_AGENT","value":"SECRET"}]}],
		"containers":[{"env":[{"name":"A","value":"KEPT"},{"name":"TENON_AGENT","value":"SECRET"}],
			"lifecycle":{"preStop":{"httpGet":{"path":"/drain/SECRET"}}}},
			{"lifecycle":{"preStop":{"httpGet":{"path":"/KEPT"}}}}]}}`)))
	if got := string(encode(&pod)); strings.Contains(got, "SECRET") || strings.Count(got, "KEPT") != 3 {
		t.Error(got)
	}
}
