//go:build cluster

package e2e

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenon-faas/tenon/internal/testenv"
)

func TestClusterWatchOfPods(t *testing.T) { TestWatchOfPods(t) }

func TestClusterWatchOfOtherTypes(t *testing.T) {
	t.Parallel()
	sp := shared(t).tenant(t)
	service := func(name, tier string) *corev1.Service {
		s := &corev1.Service{ObjectMeta: sp.meta(name), Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone}}
		s.Labels = map[string]string{"tier": tier}
		return s
	}
	sp.listener()
	sp.create(service("early", "web"), service("other", "data"), sp.watchTrigger("web", "service", map[string]string{"tier": "web"}))
	sp.create(sp.watchTrigger("jobs", "job", nil), sp.watchTrigger("copies", "replicationcontroller", nil))
	const template = `template: {metadata: {labels: {a: b}}, spec: {restartPolicy: %s, containers: [{name: a, image: none}]}}`
	_, err := sp.srv.tryKubectl(t, fmt.Sprintf(`
{apiVersion: batch/v1, kind: Job, metadata: {name: later}, spec: {suspend: true, `+template+`}}
---
{apiVersion: v1, kind: ReplicationController, metadata: {name: none}, spec: {replicas: 0, `+template+`}}`, "Never", "Always"), "create", "-n", sp.name, "-f", "-")
	testenv.Must(t, err)
	sp.heard("jobs", "ADDED", "Job", "later")
	sp.heard("copies", "ADDED", "ReplicationController", "none")
	sp.heard("web", "ADDED", "Service", "early")

	sp.patch(service("early", ""), `{"metadata":{"annotations":{"note":"a"}}}`)
	sp.patch(service("early", ""), `{"metadata":{"labels":{"tier":"data"}}}`)
	var got []string
	for line := range strings.Lines(sp.heard("web", "DELETED", "Service", "early")) {
		if fields := strings.Fields(line); fields[0] == "web" {
			got = append(got, fields[1]+" "+fields[4])
		}
	}
	equal(t, "the events", strings.Join(got, " "), "ADDED early; MODIFIED early; DELETED early;")
}
