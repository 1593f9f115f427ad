package pod

import (
	"maps"
	"slices"
	"strings"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/kube"
)

// Labels are for people, scripts and Fission's CLI. Tenon decides nothing by
// them, since whoever can edit a pod can set any.

const revisionLabel = "tenon.dev/revision"

func environmentLabels(env *fissionv1.Environment) map[string]string {
	labels := copiedLabels(env.Labels)
	maps.Copy(labels, map[string]string{
		"executorType": fissionv1.ExecutorPool, "managed": "true",
		"environmentName": env.Name, "environmentNamespace": env.Namespace, "environmentUid": string(env.UID),
	})
	return labels
}

func functionLabels(fn *fissionv1.Function) map[string]string {
	labels := map[string]string{}
	if fn.Spec.Executor() != fissionv1.ExecutorPool {
		labels = copiedLabels(fn.Labels)
	}
	maps.Copy(labels, map[string]string{
		"executorType": fn.Spec.Executor(), "managed": "false",
		"functionName": fn.Name, "functionNamespace": fn.Namespace, "functionUid": string(fn.UID),
	})
	return labels
}

// copiedLabels leaves out those by which anyone finds Tenon's or Fission's own pods.
// Of those with a prefix it takes only the descriptive ones: others make webhooks add sidecars and tokens.
func copiedLabels(from map[string]string) map[string]string {
	reserved := []string{kube.ManagedByLabel, "application", "svc", "functionName", "functionNamespace", "functionUid", "environmentName", "environmentNamespace", "environmentUid"}
	labels := map[string]string{}
	for name, value := range from {
		if !slices.Contains(reserved, name) && (!strings.Contains(name, "/") || strings.HasPrefix(name, "app.kubernetes.io/")) {
			labels[name] = value
		}
	}
	return labels
}

// copiedAnnotations takes none that belongs to a system, since those can change a
// pod's network, address or confinement. Prometheus's only ask to be scraped.
func copiedAnnotations(from map[string]string) map[string]string {
	annotations := map[string]string{}
	for name, value := range from {
		if !strings.Contains(name, "/") || strings.HasPrefix(name, "prometheus.io/") {
			annotations[name] = value
		}
	}
	return annotations
}
