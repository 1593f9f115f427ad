//go:build cluster

package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/tenon-faas/tenon/internal/call/invoke"
	"github.com/tenon-faas/tenon/internal/trigger/watch"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestClusterWatchOfOtherTypes(t *testing.T) {
	t.Parallel()
	ns := shared(t).tenant(t)
	service := func(name, tier string) *corev1.Service {
		s := &corev1.Service{ObjectMeta: ns.meta(name), Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone}}
		s.Labels = map[string]string{"tier": tier}
		return s
	}
	ns.deployListener()
	ns.create(service("early", "web"), service("other", "data"), ns.watchTrigger("web", "service", map[string]string{"tier": "web"}))
	ns.create(ns.watchTrigger("jobs", "job", nil), ns.watchTrigger("copies", "replicationcontroller", nil))
	const template = `template: {metadata: {labels: {a: b}}, spec: {restartPolicy: %s, containers: [{name: a, image: none}]}}`
	_, err := ns.srv.tryKubectl(t, fmt.Sprintf(`
{apiVersion: batch/v1, kind: Job, metadata: {name: later}, spec: {suspend: true, `+template+`}}
---
{apiVersion: v1, kind: ReplicationController, metadata: {name: none}, spec: {replicas: 0, `+template+`}}`,
		"Never", "Always"), "create", "-n", ns.name, "-f", "-")
	testenv.Must(t, err)
	ns.awaitWatchEvent("jobs", "ADDED", "Job", "later")
	ns.awaitWatchEvent("copies", "ADDED", "ReplicationController", "none")
	ns.awaitWatchEvent("web", "ADDED", "Service", "early")

	ns.patch(service("early", ""), `{"metadata":{"annotations":{"note":"a"}}}`)
	ns.patch(service("early", ""), `{"metadata":{"labels":{"tier":"data"}}}`)
	var got []string
	for line := range strings.Lines(ns.awaitWatchEvent("web", "DELETED", "Service", "early")) {
		if fields := strings.Fields(line); fields[0] == "web" {
			got = append(got, fields[1]+" "+fields[4])
		}
	}
	equal(t, "the events", strings.Join(got, " "), "ADDED early; MODIFIED early; DELETED early;")
}

// cuttableDialer dials the API server. setCut closes its connections, and refuses new ones.
type cuttableDialer struct {
	mu    sync.Mutex // guards cut and conns
	cut   bool
	conns []net.Conn
}

func (c *cuttableDialer) dial(ctx context.Context, network, address string) (net.Conn, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cut {
		return nil, errors.New("the cable is cut")
	}
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err == nil {
		c.conns = append(c.conns, conn)
	}
	return conn, err
}

func (c *cuttableDialer) setCut(cut bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, conn := range c.conns {
		_ = conn.Close()
	}
	c.cut, c.conns = cut, nil
}

// eventLog is a fake router that logs each event.
type eventLog struct{ buffer }

func (l *eventLog) ServeCall(_ http.ResponseWriter, r *http.Request, target invoke.Target) {
	var service corev1.Service
	_ = json.NewDecoder(r.Body).Decode(&service)
	for _, header := range target.Headers {
		r.Header.Set(header[0], header[1])
	}
	_, _ = fmt.Fprintf(l, "%s %s;", r.Header.Get("X-Kubernetes-Event-Type"), service.Name)
}

func TestClusterWatchResumesAfterItIsCut(t *testing.T) {
	t.Parallel()
	ns := shared(t).namespace(t, unique("cut"))
	dialer := &cuttableDialer{}
	events := &eventLog{}
	service := func(name string) *corev1.Service {
		return &corev1.Service{ObjectMeta: ns.meta(name), Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone}}
	}
	await := func(want string) {
		t.Helper()
		testenv.Eventually(t, func() error { return same("the events", events.String(), want) })
	}
	ns.create(ns.objects(function{name: "listener"})[2], ns.watchTrigger("all", "service", nil), service("old"))
	cluster := ns.ownCaches(func(config *rest.Config) { config.Dial = dialer.dial })
	controller := watch.New(watch.Options{Cluster: cluster, Router: events, Streams: ownStreams(t), Log: slog.New(slog.DiscardHandler)})
	ns.runController(cluster, controller, controller.Run)
	await("ADDED old;")
	ns.create(service("new"))
	await("ADDED old;ADDED new;")

	dialer.setCut(true)
	ns.create(service("brief")) // which no list would show
	ns.patch(service("old"), `{"metadata":{"annotations":{"note":"a"}}}`)
	ns.delete(service("brief"))
	dialer.setCut(false)
	await("ADDED old;ADDED new;ADDED brief;MODIFIED old;DELETED brief;")
}
