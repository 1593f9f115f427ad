package pod

import (
	"context"
	"net"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/agent/link"
	"github.com/tenon-faas/tenon/internal/lifecycle"
	"github.com/tenon-faas/tenon/internal/pki"
	"github.com/tenon-faas/tenon/internal/testenv"
	"github.com/tenon-faas/tenon/internal/work"
)

// Routers may reach a pod that the new leader could not, and it may run an earlier revision.
func TestAPodThatMissedTheSurveyIsToldToCloseUntilItEnds(t *testing.T) {
	agent, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	defer agent.Close()
	b := &Backend{life: t.Context(), deletes: work.NewQueue(work.Options{Workers: 1}, func(context.Context, *instance) error { return nil })}
	defer lifecycle.Start(t.Context(), b.deletes.Run)()
	i := newInstance(b, types.NamespacedName{Namespace: "acme", Name: "pod"})
	i.pod, i.client = &corev1.Pod{}, link.Client{Identity: &pki.Identity{}, Endpoint: link.Endpoint{Address: agent.Addr().String()}}
	b.found = map[*instance]bool{i: true}
	tooLate, cancel := context.WithCancel(t.Context())
	cancel()
	i.recall(tooLate)

	_, _, closed := b.Settle()
	returned := make(chan struct{})
	go func() {
		closed()
		close(returned)
		_ = agent.Close()
	}()
	for try := range 3 {
		conn, err := agent.Accept()
		if err != nil {
			t.Fatalf("the pod counts as closed after %d tries, none of which it answered", try)
		}
		_ = conn.Close()
	}
	i.setOver()
	<-returned
}

func TestAPodThatALeaderHasLetGoOfDoesNotCountAsClosed(t *testing.T) {
	life, letGo := context.WithCancel(t.Context())
	i := newInstance(&Backend{life: life}, types.NamespacedName{Namespace: "acme", Name: "pod"})
	i.client = link.Client{Identity: &pki.Identity{}, Endpoint: link.Endpoint{Address: "127.0.0.1:0"}}
	if letGo(); i.Close() {
		t.Error("it does")
	}
}
