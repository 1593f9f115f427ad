package pod

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/record/logs"
	"github.com/tenon-faas/tenon/internal/store/stream"
	"github.com/tenon-faas/tenon/test/testenv"
)

// loggedPod is a running pod whose kubelet the test plays, and a real store.
type loggedPod struct {
	*instance
	t       *testing.T
	asked   chan *corev1.PodLogOptions
	answers chan string
}

const loggedNode = "node"

func newLoggedPod(t *testing.T) *loggedPod {
	before := goleak.IgnoreCurrent()
	t.Cleanup(func() { goleak.VerifyNone(t, before) })
	log := slog.New(slog.DiscardHandler)
	server, err := stream.Embed(t.TempDir(), log)
	testenv.Must(t, err)
	conn := server.Connect()
	store := logs.New(conn, logs.Settings{PerTenant: 16 << 20, Total: 1 << 30, Retention: time.Hour}, log)
	stop := lifecycle.Start(t.Context(), store.Run)
	t.Cleanup(func() { stop(); _ = conn.Close(); server.Close() })

	p := &loggedPod{t: t, asked: make(chan *corev1.PodLogOptions, 1), answers: make(chan string)}
	b := &Backend{Options: Options{Log: log, Logs: Logs{Store: store, Open: p.open}}, life: t.Context(), followed: map[string]int{}}
	p.instance = newInstance(b, types.NamespacedName{Namespace: "acme", Name: "pod"})
	p.tenant, p.pod = "tenant", &corev1.Pod{
		Status: corev1.PodStatus{
			HostIP: loggedNode, ContainerStatuses: []corev1.ContainerStatus{{Name: agentContainer}, {Name: "runtime"}},
		},
	}
	return p
}

func (p *loggedPod) open(ctx context.Context, _ types.NamespacedName, options *corev1.PodLogOptions) (io.ReadCloser, error) {
	p.asked <- options
	select {
	case answer := <-p.answers:
		return io.NopCloser(strings.NewReader(answer)), nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// await waits until the newest lines are these.
func (p *loggedPod) await(limit int, want string) {
	p.t.Helper()
	testenv.Eventually(p.t, func() error {
		lines, err := p.backend.Logs.Store.Read(p.t.Context(), logs.Query{Tenant: "tenant", Function: "f", Limit: limit})
		var got []string
		for _, line := range lines {
			got = append(got, line.Stream+":"+line.Text)
		}
		if err == nil && strings.Join(got, "|") != want {
			err = fmt.Errorf("got %.100q, want %q", got, want)
		}
		return err
	})
}

func TestOnAFullNodeALogIsPolledAndFollowedOnlyAtTheEnd(t *testing.T) {
	p := newLoggedPod(t)
	p.backend.followed[loggedNode] = followedPerNode
	l := p.startLog("f", traits{}, false)
	l.endLoading()
	if first := <-p.asked; first.Follow || first.Container != "runtime" || first.SinceTime != nil {
		t.Errorf("the first request is %v", first)
	}
	l.failed(&lease.Error{Public: "the function crashed", Detail: "two"})
	l.failed(errors.New("a later failure"))
	l.endServing()
	p.answers <- stamped(1, "one\n") + stamped(2, "tw")
	if last := <-p.asked; !last.Follow || last.SinceTime == nil || l.protecting.Err() != nil {
		t.Errorf("the last request is %v, and before its answer the pod's deletion waits: %t", last, l.protecting.Err() == nil)
	}
	p.setPodEnded()
	p.answers <- stamped(1, "one\n") + stamped(2, "two")
	p.await(0, "stdout:one|stdout:two")
	l.prepareDelete()
	p.await(0, "stdout:one|stdout:two|system:the function crashed")
}

func TestAFloodIsTakenUpAgainAtItsEnd(t *testing.T) {
	p := newLoggedPod(t)
	l := p.startLog("f", traits{}, false)
	l.endServing() // or it would rest
	<-p.asked
	p.answers <- strings.Repeat(stamped(1, strings.Repeat("x", 8000)+"\n"), 1000)
	if again := <-p.asked; again.TailLines == nil || *again.TailLines != lastLines {
		t.Errorf("the request after a flood is %v", again)
	}
	testenv.Eventually(t, func() error { // once this note is stored, the buffer has room again
		lines, err := p.backend.Logs.Store.Read(t.Context(), logs.Query{Tenant: "tenant", Function: "f", Limit: 1})
		if err == nil && (len(lines) == 0 || !strings.Contains(lines[0].Text, "lines were dropped")) {
			err = errors.New("the dropped lines are not reported")
		}
		return err
	})
	p.setPodEnded()
	p.answers <- stamped(5000, "calm\n")
	p.await(2, "system:"+floodNote+"|stdout:calm")
}
