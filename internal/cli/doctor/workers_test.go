package doctor

import (
	"context"
	"errors"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/test/testenv"
)

// modernNode returns a node that has user namespaces, with a change laid over it.
func modernNode(t *testing.T, change func(*corev1.Node)) corev1.Node {
	t.Helper()
	node := parse[corev1.Node](t, `
metadata: {name: a, labels: {kubernetes.io/os: linux}}
status:
  nodeInfo: {architecture: arm64, kernelVersion: 6.12.40-63.114.amzn2023.aarch64, kubeletVersion: v1.33.4-eks-99d6cc0}
  runtimeHandlers: [{name: runsc}, {name: "", features: {userNamespaces: true}}]`)
	change(&node)
	return node
}

func TestWorkersAreJudgedByTheirNodes(t *testing.T) {
	d := &doctor{}
	spec := parse[corev1.PodSpec](t, `{nodeSelector: {kubernetes.io/os: linux}, tolerations: [{key: workers, operator: Exists}]}`)
	taint := func(key string) func(*corev1.Node) {
		return func(n *corev1.Node) { n.Spec.Taints = []corev1.Taint{{Key: key, Effect: corev1.TaintEffectNoSchedule}} }
	}
	kernel := func(v string) func(*corev1.Node) { return func(n *corev1.Node) { n.Status.NodeInfo.KernelVersion = v } }
	addresses := func(all ...string) func(*corev1.Node) {
		return func(n *corev1.Node) {
			for _, address := range all {
				n.Status.Addresses = append(n.Status.Addresses, corev1.NodeAddress{Address: address})
			}
		}
	}
	for _, tt := range []struct {
		change        func(*corev1.Node)
		userNamespace bool
		want          status
		says          string
	}{
		{taint("workers"), true, passed, "1 node, each in a user namespace"},
		{taint("workers"), false, warning, "workers.privilege=userNamespace"},
		{taint("gpu"), true, warning, "No node takes workers"},
		{func(n *corev1.Node) { n.Labels = nil }, true, warning, "No node takes workers"},
		{addresses("2001:db8::1", "a.internal"), true, failed, "a has only IPv6"},
		{addresses("2001:db8::1", "192.0.2.1"), true, passed, "1 node"},
		{kernel("5.10.0-33-cloud"), false, failed, "a has Linux 5.10.0-33-cloud"},
		{func(n *corev1.Node) { n.Status.NodeInfo.Architecture = "s390x" }, false, failed, "a is s390x"},
		{kernel("6.1.100+"), false, passed, "older than 6.3"},
		{kernel("6.1.100+"), true, failed, "workers.privilege=privileged"},
		{func(n *corev1.Node) { n.Status.NodeInfo.KubeletVersion = "v1.32.9" }, true, failed, "older than 1.33"},
		{func(n *corev1.Node) { n.Status.RuntimeHandlers = nil }, true, failed, "does not report them"},
		{func(n *corev1.Node) { n.Status.RuntimeHandlers[1].Name = "crun" }, true, failed, "does not report them"},
	} {
		survey := surveyNodes([]corev1.Node{modernNode(t, tt.change)}, spec)
		expect(t, d.judgeWorkerNodes(survey, tt.userNamespace), tt.want, tt.says)
	}

	var many []corev1.Node
	for range 100 {
		many = append(many, modernNode(t, kernel("4.18.0")), modernNode(t, kernel("6.8.0")))
	}
	expect(t, d.judgeWorkerNodes(surveyNodes(many, spec), true), failed, "and 95 more")
	expect(t, judgePossibleWorkers(surveyNodes(many, spec), false), passed, "100 nodes, as privileged pods")
}

// admission is an API server that stores nothing, and lets admit judge each pod.
type admission struct {
	client.Client
	admit      func(*corev1.Pod) error
	namespaces int
}

func (a *admission) Create(_ context.Context, obj client.Object, options ...client.CreateOption) error {
	switch obj := obj.(type) {
	case *corev1.Namespace:
		a.namespaces++
	case *corev1.Pod:
		if len(new(client.CreateOptions).ApplyOptions(options).DryRun) == 0 {
			return errors.New("a privileged pod was made in earnest")
		}
		return a.admit(obj)
	}
	return nil
}

func (a *admission) Delete(context.Context, client.Object, ...client.DeleteOption) error {
	a.namespaces--
	return nil
}

func TestADryRunSaysWhetherWorkersWouldBeAdmitted(t *testing.T) {
	nodes := []corev1.Node{modernNode(t, func(*corev1.Node) {})}
	forbid := func(why string) func(*corev1.Pod) error {
		return func(*corev1.Pod) error {
			return apierrors.NewForbidden(corev1.Resource("pods"), "worker", errors.New(why))
		}
	}
	dropHostUsers := func(pod *corev1.Pod) error {
		pod.Spec.HostUsers = nil
		return nil
	}
	for _, tt := range []struct {
		admit func(*corev1.Pod) error
		want  status
		says  string
	}{
		{func(*corev1.Pod) error { return nil }, passed, "each in a user namespace"},
		{dropHostUsers, passed, "as privileged pods"},
		{forbid("no privileged containers here"), warning, "no privileged containers here"},
		{forbid(`User "ann" cannot create resource "pods"`), unknown, "as a user who may"},
	} {
		api := &admission{admit: tt.admit}
		findings, err := (&doctor{client: api}).checkPossibleWorkers(t.Context(), nodes)
		if err != nil {
			findings = append(findings, undetermined(err))
		}
		testenv.Equal(t, "findings", len(findings), 1)
		expect(t, findings[0], tt.want, tt.says)
		testenv.Equal(t, "namespaces left", api.namespaces, 0)
	}

	// It has no client, so a write would panic.
	d := &doctor{options: options{skipProbe: true}}
	findings, err := d.checkPossibleWorkers(t.Context(), nodes)
	testenv.Must(t, err)
	expect(t, findings[0], unknown, "skipped")
	findings, err = d.checkPossibleWorkers(t.Context(), nil)
	testenv.Must(t, err)
	expect(t, findings[0], warning, "no node could run one")
}

func TestTheWorkersSecretMustBeFilled(t *testing.T) {
	d := &doctor{}
	expect(t, d.judgeWorkerSecret(&corev1.Secret{})[0], failed, "is missing")
	const secret = `{metadata: {name: tenon-worker}, data: {ca.crt: YQ==, %s}}`
	expect(t, d.judgeWorkerSecret(parse[*corev1.Secret](t, fmt.Sprintf(secret, "")))[0], failed, "is empty")
	testenv.Equal(t, "findings", len(d.judgeWorkerSecret(parse[*corev1.Secret](t, fmt.Sprintf(secret, "seed: YQ==")))), 0)
}

func TestAnInitContainerThatIsStuckIsTheReason(t *testing.T) {
	const pod = `status: {phase: Pending, initContainerStatuses: [{state: %s}], containerStatuses: [{state: {waiting: {reason: Main}}}]}`
	for state, want := range map[string]string{
		`{waiting: {reason: ImagePullBackOff}}`: "ImagePullBackOff",
		`{terminated: {exitCode: 0}}`:           "Main",
	} {
		testenv.Equal(t, state, whyNotRunning(parse[*corev1.Pod](t, fmt.Sprintf(pod, state))), want)
	}
}
