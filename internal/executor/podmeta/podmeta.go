// Package podmeta names and labels the pods of instances, alike for both backends.
//
// Labels are for people, scripts and Fission's CLI. Tenon decides nothing by
// them, since whoever can edit a pod can set any.
package podmeta

import (
	"crypto/rand"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/kube"
)

// RevisionLabel has the revision of the function that a pod runs.
const RevisionLabel = "tenon.dev/revision"

// AgentContainer has the name that `fission fn log` passes over.
const AgentContainer = "fetcher"

// ContainerName returns that of the runtime's container, for an environment or a container function.
func ContainerName(object string) string {
	if object == AgentContainer {
		return "runtime"
	}
	return object
}

// NewName returns a name that no other pod has had.
func NewName(container string) string {
	return fmt.Sprintf("%.50s-%s", container, strings.ToLower(rand.Text()[:10]))
}

// EnvironmentLabels returns those of a pod with no function yet.
func EnvironmentLabels(env *fissionv1.Environment) map[string]string {
	labels := copiedLabels(env.Labels)
	maps.Copy(labels, map[string]string{
		"executorType": fissionv1.ExecutorPool, "managed": "true",
		"environmentName": env.Name, "environmentNamespace": env.Namespace, "environmentUid": string(env.UID),
	})
	return labels
}

// FunctionLabels returns those that a function adds.
func FunctionLabels(fn *fissionv1.Function) map[string]string {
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

// Annotations takes none that belongs to a system, since those can change a
// pod's network, address or confinement. Prometheus's only ask to be scraped.
func Annotations(from map[string]string) map[string]string {
	annotations := map[string]string{}
	for name, value := range from {
		if !strings.Contains(name, "/") || strings.HasPrefix(name, "prometheus.io/") {
			annotations[name] = value
		}
	}
	return annotations
}

// WhyNotCopied goes with NotCopied.
const WhyNotCopied = "they are not copied to pods"

// bookkeeping matches the prefixes of what tools note on the objects that they apply, which is not meant for pods.
var bookkeeping = regexp.MustCompile(`(^|\.)(kubectl\.kubernetes\.io|config\.kubernetes\.io|app\.kubernetes\.io|helm\.sh|argoproj\.io|fluxcd\.io|k14s\.io|fission\.io|tenon\.dev)/`)

// NotCopied names the labels and annotations of an object that its pods do not get.
func NotCopied(labels, annotations map[string]string) (names []string) {
	add := func(kind string, given, copied map[string]string) {
		for _, name := range slices.Sorted(maps.Keys(given)) {
			if _, ok := copied[name]; !ok && !bookkeeping.MatchString(name) {
				names = append(names, "the "+kind+" "+name)
			}
		}
	}
	add("label", labels, copiedLabels(labels))
	add("annotation", annotations, Annotations(annotations))
	return names
}
