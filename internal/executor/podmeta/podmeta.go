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

// RevisionLabel is the label that holds the revision of the function that a pod runs.
const RevisionLabel = "tenon.dev/revision"

// AgentContainer is the name of the agent's container. `fission fn log` skips a container of this name.
const AgentContainer = "fetcher"

// ContainerName returns the name of the runtime's container, given that of an environment or a container function.
func ContainerName(object string) string {
	if object == AgentContainer {
		return "runtime"
	}
	return object
}

// NewName returns a random pod name that starts with the container's name.
func NewName(container string) string {
	return fmt.Sprintf("%.50s-%s", container, strings.ToLower(rand.Text()[:10]))
}

// EnvironmentLabels returns the labels of a pod that has no function yet.
func EnvironmentLabels(env *fissionv1.Environment) map[string]string {
	labels := copiedLabels(env.Labels)
	maps.Copy(labels, map[string]string{
		"executorType": fissionv1.ExecutorPool, "managed": "true",
		"environmentName": env.Name, "environmentNamespace": env.Namespace, "environmentUid": string(env.UID),
	})
	return labels
}

// FunctionLabels returns the labels that a pod gains when it is given a function.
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

// copiedLabels returns those of a user's labels that go on a pod. It leaves out the labels by which Tenon's and
// Fission's own pods are selected. Of the labels with a prefix it takes only the descriptive ones, since others make
// webhooks add sidecars and tokens.
func copiedLabels(from map[string]string) map[string]string {
	reserved := []string{
		kube.ManagedByLabel, "application", "svc", "functionName", "functionNamespace", "functionUid",
		"environmentName", "environmentNamespace", "environmentUid",
	}
	labels := map[string]string{}
	for name, value := range from {
		descriptive := !strings.Contains(name, "/") || strings.HasPrefix(name, "app.kubernetes.io/")
		if descriptive && !slices.Contains(reserved, name) {
			labels[name] = value
		}
	}
	return labels
}

// Annotations returns those of a user's annotations that go on a pod. It leaves out any with a prefix, since those can
// change a pod's network, address or confinement. Prometheus's are the exception: they only ask for the pod to be
// scraped.
func Annotations(from map[string]string) map[string]string {
	annotations := map[string]string{}
	for name, value := range from {
		if !strings.Contains(name, "/") || strings.HasPrefix(name, "prometheus.io/") {
			annotations[name] = value
		}
	}
	return annotations
}

// WhyNotCopied is the reason that users are given for the names that NotCopied returns.
const WhyNotCopied = "they are not copied to pods"

// toolPrefix matches the labels and annotations that tools put on the objects that they apply. Nobody expects those
// on pods.
var toolPrefix = regexp.MustCompile(`(^|\.)(kubectl\.kubernetes\.io|config\.kubernetes\.io|app\.kubernetes\.io|` +
	`helm\.sh|argoproj\.io|fluxcd\.io|k14s\.io|fission\.io|tenon\.dev)/`)

// NotCopied names the labels and annotations of an object that its pods do not get.
func NotCopied(labels, annotations map[string]string) (names []string) {
	add := func(kind string, given, copied map[string]string) {
		for _, name := range slices.Sorted(maps.Keys(given)) {
			if _, ok := copied[name]; !ok && !toolPrefix.MatchString(name) {
				names = append(names, "the "+kind+" "+name)
			}
		}
	}
	add("label", labels, copiedLabels(labels))
	add("annotation", annotations, Annotations(annotations))
	return names
}
