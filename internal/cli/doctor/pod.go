package doctor

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

func ready(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

func ended(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
}

// whyNotRunning says why a pod does not run, or returns "" if all of its containers do.
func whyNotRunning(pod *corev1.Pod) string {
	for _, c := range slices.Concat(unfinishedInit(pod), pod.Status.ContainerStatuses) {
		exit := c.State.Terminated
		if exit == nil && c.State.Waiting != nil {
			exit = c.LastTerminationState.Terminated
		}
		switch {
		case exit != nil:
			return explain(fmt.Sprintf("it exited with code %d (%s)", exit.ExitCode, exit.Reason), exit.Message)
		case c.State.Waiting != nil:
			return explain(c.State.Waiting.Reason, c.State.Waiting.Message)
		}
	}
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse {
			return explain("it cannot be scheduled", c.Message)
		}
	}
	if pod.Status.Phase != corev1.PodRunning {
		return explain("it is "+string(pod.Status.Phase), pod.Status.Message)
	}
	return ""
}

// unfinishedInit returns the init containers that the others still wait for.
func unfinishedInit(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.DeleteFunc(slices.Clone(pod.Status.InitContainerStatuses), func(c corev1.ContainerStatus) bool {
		return c.State.Terminated != nil && c.State.Terminated.ExitCode == 0
	})
}

func explain(what, why string) string { return strings.TrimSuffix(what+": "+why, ": ") }
