package pod

import (
	"encoding/json"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/instance/agent/link"
	"github.com/tenon-faas/tenon/internal/instance/runtimes"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestStatusesInPlainWords(t *testing.T) {
	type reader func(*corev1.Pod, traits) *lease.Error
	delay := func(pod *corev1.Pod, _ traits) *lease.Error { return delayOf(pod) }
	const (
		unschedulable = "conditions: [{type: PodScheduled, status: 'False', message: Insufficient cpu.}]"
		agentEnded    = "{name: fetcher, state: {terminated: {reason: Error}}}"
	)
	for _, tt := range []struct {
		read                   reader
		status, public, detail string
	}{
		{delay, unschedulable, "no node has room for the function", "Insufficient cpu."},
		{
			delay, "containerStatuses: [{image: 'typo:1', state: {waiting: {reason: ImagePullBackOff}}}]",
			"the function's image cannot be pulled", `"typo:1"`,
		},
		{
			delay, "initContainerStatuses: [{state: {waiting: {reason: ErrImagePull, message: denied}}}]",
			"the function's image cannot be pulled", "denied",
		},
		{
			delay, "containerStatuses: [{state: {waiting: {reason: CreateContainerConfigError, message: no secret}}}]",
			"the function's container cannot be made", "no secret",
		},
		{
			delay,
			"{conditions: [{type: PodScheduled, status: 'True'}], containerStatuses: [{state: {waiting: {reason: ContainerCreating}}}]}",
			"", "",
		},

		{exitReasonOf, "{phase: Running, containerStatuses: [{name: own, state: {running: {}}}]}", "", ""},
		{
			exitReasonOf, "{phase: Failed, reason: Evicted, message: low on disk}", "the function's pod was ended by its node",
			"Evicted: low on disk",
		},
		{
			exitReasonOf, "containerStatuses: [{name: own, state: {terminated: {exitCode: 137, reason: OOMKilled}}}]",
			"the function ran out of memory (its limit is 64 MiB)", "",
		},
		{
			exitReasonOf, "containerStatuses: [{name: own, state: {terminated: {exitCode: 139}}}]",
			"the function was ended by a signal: segmentation fault", "",
		},
		{
			exitReasonOf, "containerStatuses: [{name: own, state: {terminated: {exitCode: 128, reason: StartError, message: no sh}}}]",
			"the function's container could not be started", "no sh",
		},
		{
			exitReasonOf, "containerStatuses: [" + agentEnded + ", {name: own, state: {terminated: {exitCode: 3, message: trace}}}]",
			"the function exited with status 3", "trace",
		},
		{
			exitReasonOf, "initContainerStatuses: [{name: fetcher, state: {running: {}}, lastState: {terminated: {reason: OOMKilled}}}]",
			"the function's agent ended", "OOMKilled",
		},

		{startTimeoutError, unschedulable, "no node has room for the function", "Insufficient cpu."},
		{startTimeoutError, "phase: Pending", "the function's pod did not start in time", "kubectl events"},
		{startTimeoutError, "phase: Running", "the function's pod did not start in time", "port 8080"},
	} {
		var pod corev1.Pod
		testenv.Must(t, json.Unmarshal(raw(t, tt.status).Raw, &pod.Status))
		got := tt.read(&pod, traits{Runtime: link.Runtime{Port: 8080}, Memory: 64 << 20})
		if (got == nil) != (tt.public == "") || (got != nil && (got.Public != tt.public || !strings.Contains(got.Detail, tt.detail))) {
			t.Errorf("%s\nreads as %#v, want %q with %q", tt.status, got, tt.public, tt.detail)
		}
	}
}

func TestAnEndingKeepsTheLastOutputFromCallers(t *testing.T) {
	ending := &link.ExitReport{Output: strings.Repeat("x", 1<<20) + "JavaScript heap out of memory"}
	got := exitReasonFromReport(ending, traits{Runtime: link.Runtime{Language: runtimes.NodeJS}, Memory: 64 << 20})
	if got.Public != "the function ran out of memory (its limit is 64 MiB)" || len(got.Detail) > maxDetail ||
		!strings.HasSuffix(got.Detail, "memory") {
		t.Errorf("it is %.100q, with %d bytes of detail", got.Public, len(got.Detail))
	}
}
