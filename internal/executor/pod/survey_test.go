package pod

import (
	"context"
	"fmt"
	"net"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/base/pki"
	"github.com/tenon-faas/tenon/internal/base/work"
	"github.com/tenon-faas/tenon/internal/instance/agent/link"
	"github.com/tenon-faas/tenon/test/testenv"
)

const standbyNamespace = "tenon-standby"

func newSurveyedBackend(t *testing.T) *Backend {
	b := &Backend{
		life: t.Context(), surveyedAt: time.Now(), unadopted: map[*instance]bool{},
		instances: map[string]map[string]*instance{}, orphans: map[string]map[*instance]orphan{},
		deletes: work.NewQueue(work.Options{Workers: 1}, func(context.Context, *instance) error { return nil }),
	}
	b.Standbys.Namespace = standbyNamespace
	t.Cleanup(lifecycle.Start(t.Context(), b.deletes.Run))
	return b
}

// find has the backend find a pod whose agent has not answered.
func (b *Backend) find(meta metav1.ObjectMeta) *instance {
	b.mu.Lock()
	defer b.mu.Unlock()
	i := b.trackLocked(types.NamespacedName{Namespace: meta.Namespace, Name: meta.Name}, "")
	i.uid, i.pod, b.unadopted[i] = meta.UID, &corev1.Pod{ObjectMeta: meta}, true
	b.assumeOrphanLocked(i, i.pod)
	return i
}

// silence gives a pod an agent that closes each connection at once. The returned function waits for that many more attempts.
func silence(t *testing.T, i *instance) (awaitTries func(int)) {
	agent, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	testenv.Must(t, err)
	t.Cleanup(func() { _ = agent.Close() })
	testenv.Must(t, agent.SetDeadline(time.Now().Add(time.Minute)))
	i.client = link.Client{Identity: &pki.Identity{}, Endpoint: link.Endpoint{Address: agent.Addr().String()}}
	return func(tries int) {
		for try := range tries {
			conn, err := agent.Accept()
			if err != nil {
				t.Fatalf("the agent is left alone after %d tries, none of which it answered", try)
			}
			_ = conn.Close()
		}
	}
}

func functionIn(namespace string, uid types.UID) *fissionv1.Function {
	return &fissionv1.Function{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, UID: uid}}
}

// Routers may reach a pod that the new leader cannot, and it may run an earlier revision.
func TestAnOrphanCountsUntilItIsGone(t *testing.T) {
	for name, deleted := range map[string]*metav1.Time{"out of reach": nil, "terminating": new(metav1.Now())} {
		t.Run(name, func(t *testing.T) {
			b := newSurveyedBackend(t)
			i := b.find(metav1.ObjectMeta{Namespace: "acme", Name: "pod", DeletionTimestamp: deleted})
			awaitTries := silence(t, i)
			i.observe(i.pod)
			b.RetireOrphans()
			awaitTries(3)
			if !b.OrphanMayServe(functionIn("acme", "f")) {
				t.Error("it counts as closed")
			}
			b.forget(i)
			if b.OrphanMayServe(functionIn("acme", "f")) {
				t.Error("it still counts once it is gone")
			}
		})
	}
}

func TestAnOrphanCountsOnlyForWhatItMayRun(t *testing.T) {
	later := functionIn("acme", "later")
	later.CreationTimestamp.Time = time.Now().Add(time.Hour)
	functions := []*fissionv1.Function{functionIn("acme", "f"), functionIn("acme", "g"), later, functionIn("globex", "h")}
	ofF := map[string]string{"functionNamespace": "acme", "functionUid": "f"}
	ofH := map[string]string{"functionNamespace": "globex", "functionUid": "h"}
	for _, tt := range []struct {
		name, namespace string
		labels          map[string]string
		want            string
	}{
		{"a loaded pod", "acme", ofF, "[f]"},
		{"a pod that may have just been loaded", "acme", nil, "[f g]"},
		{"a pod with another tenant's labels", "acme", ofH, "[]"},
		{"a claimed standby pod", standbyNamespace, ofH, "[h]"},
		{"a standby pod that may have just been claimed", standbyNamespace, nil, "[f g h]"},
	} {
		b := newSurveyedBackend(t)
		b.find(metav1.ObjectMeta{Namespace: tt.namespace, Name: "pod", Labels: tt.labels})
		var held []types.UID
		for _, fn := range functions {
			if b.OrphanMayServe(fn) {
				held = append(held, fn.UID)
			}
		}
		if got := fmt.Sprint(held); got != tt.want {
			t.Errorf("%s holds up %s, want %s", tt.name, got, tt.want)
		}
	}
}

func TestARetiredPodThatDoesNotAnswerIsClosedOnlyOnceItHasEnded(t *testing.T) {
	i := newSurveyedBackend(t).find(metav1.ObjectMeta{Namespace: "acme", Name: "pod"})
	awaitTries, closed := silence(t, i), make(chan bool, 1)
	go func() { closed <- i.Close() }()
	awaitTries(3)
	if len(closed) > 0 {
		t.Fatal("it counts as closed")
	}
	i.observe(&corev1.Pod{Status: corev1.PodStatus{Phase: corev1.PodFailed, Reason: "Evicted"}})
	if !<-closed {
		t.Error("it does not count as closed once it has ended")
	}
}

func TestAPodThatALeaderHasLetGoOfDoesNotCountAsClosed(t *testing.T) {
	life, letGo := context.WithCancel(t.Context())
	i := newInstance(&Backend{life: life}, types.NamespacedName{Namespace: "acme", Name: "pod"})
	i.client = link.Client{Identity: &pki.Identity{}, Endpoint: link.Endpoint{Address: "127.0.0.1:0"}}
	letGo()
	if i.Close() {
		t.Error("it does")
	}
}

func TestReplaceDeletesOneTenantsOlderPods(t *testing.T) {
	b, cutoff := newSurveyedBackend(t), time.Now()
	b.Client = fake.NewFakeClient()
	for _, pod := range []struct {
		namespace, name, claimant string
		age                       time.Duration
	}{
		{"acme", "old", "", time.Second},
		{"acme", "new", "", -time.Second},
		{"globex", "neighbour", "", time.Second},
		{standbyNamespace, "claimed", "acme", time.Second},
		{standbyNamespace, "waiting", "", time.Second},
	} {
		i := b.find(metav1.ObjectMeta{Namespace: pod.namespace, Name: pod.name, UID: types.UID(pod.name)})
		i.createdAt, i.assignedTo = cutoff.Add(-pod.age), pod.claimant
		testenv.Must(t, b.Client.Create(t.Context(), i.pod))
	}
	testenv.Must(t, b.Replace(t.Context(), "acme", cutoff))
	var pods corev1.PodList
	testenv.Must(t, b.Client.List(t.Context(), &pods))
	var left []string
	for _, pod := range pods.Items {
		left = append(left, pod.Name)
	}
	slices.Sort(left)
	if got := fmt.Sprint(left); got != "[neighbour new waiting]" {
		t.Errorf("the pods that are left are %s", got)
	}
}
