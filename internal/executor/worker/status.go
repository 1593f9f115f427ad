package worker

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// The functions in this file read the status of a worker's pod.

const (
	// containerName is that of the container in which the worker runs.
	containerName = "worker"
	// crashLoopRestarts is how often a container has restarted before starts no longer wait out the kubelet's backoff.
	crashLoopRestarts = 3
)

// podFinished reports whether none of the pod's containers will run again, as after an eviction by its node.
func podFinished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
}

func podReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// containerOf returns the status of the worker's container, which is zero until the node has reported one.
func containerOf(pod *corev1.Pod) corev1.ContainerStatus {
	for _, c := range pod.Status.ContainerStatuses {
		if c.Name == containerName {
			return c
		}
	}
	return corev1.ContainerStatus{}
}

// containerDown reports whether the node says that the worker has ended, and not yet started again.
func containerDown(pod *corev1.Pod) bool {
	c := containerOf(pod)
	return c.State.Terminated != nil || (c.State.Waiting != nil && c.LastTerminationState.Terminated != nil)
}

// podProblem returns what keeps a worker from starting and will not pass soon, or "".
func podProblem(pod *corev1.Pod) string {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse {
			return strings.TrimSpace("no node can take it. " + c.Message)
		}
	}
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		waiting := cmp.Or(c.State.Waiting, &corev1.ContainerStateWaiting{})
		ended := cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated, &corev1.ContainerStateTerminated{})
		switch waiting.Reason {
		case "ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "RegistryUnavailable":
			return fmt.Sprintf("the image %s cannot be pulled: %s", c.Image, waiting.Message)
		case "CreateContainerConfigError", "CreateContainerError":
			return "its container cannot be made: " + waiting.Message
		case "CrashLoopBackOff", "RunContainerError":
			if c.RestartCount >= crashLoopRestarts {
				return strings.TrimSpace("it keeps crashing: " + ended.Reason + " " + ended.Message)
			}
		}
	}
	return ""
}
