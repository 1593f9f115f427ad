package process

import (
	"context"
	"encoding/json"
	"errors"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/executor"
	"github.com/tenon-faas/tenon/internal/executor/podmeta"
	"github.com/tenon-faas/tenon/internal/record/logs"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// Pods publishes a Pod for each instance, for kubectl and Fission's CLI to show. Tenon decides nothing by these Pods.
type Pods interface {
	Add(*corev1.Pod)
	Update(key types.NamespacedName, edit func(*corev1.Pod))
	Delete(key types.NamespacedName, edit func(*corev1.Pod))
}

// PodLogs reads what one instance has printed. ended is closed once the instance will print no more.
type PodLogs interface {
	ReadInstance(
		ctx context.Context, tenant types.UID, instance string, span logs.Span, ended <-chan struct{},
	) (*logs.InstanceReader, error)
}

// origin is this backend's part of an [executor.Template]: what a Pod shows of its environment.
type origin struct {
	Container           string
	Labels, Annotations map[string]string
}

func originOf(env *fissionv1.Environment) string {
	from := origin{
		Container:   podmeta.ContainerName(env.Name),
		Labels:      podmeta.EnvironmentLabels(env),
		Annotations: podmeta.Annotations(env.Annotations),
	}
	encoded, _ := json.Marshal(from) // plain data
	return string(encoded)
}

// newPod returns the Pod of an instance that is starting.
func newPod(namespace string, template executor.Template) (*corev1.Pod, error) {
	var from origin
	if err := json.Unmarshal([]byte(template.More), &from); err != nil {
		return nil, err
	}
	maps.Copy(from.Labels, map[string]string{kube.InstanceLabel: "true", kube.ManagedByLabel: kube.ManagedBy})
	now := metav1.Now()
	limits := corev1.ResourceList{corev1.ResourceMemory: *resource.NewQuantity(template.Memory, resource.BinarySI)}
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace, Name: podmeta.NewName(from.Container), UID: uuid.NewUUID(), CreationTimestamp: now,
			Labels: from.Labels, Annotations: from.Annotations,
		},
		Spec: corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{
			Name: from.Container, Image: template.Image,
			Resources: corev1.ResourceRequirements{Limits: limits},
		}}},
		Status: corev1.PodStatus{StartTime: &now},
	}
	waiting := &corev1.ContainerStateWaiting{Reason: "ContainerCreating"}
	setState(pod, corev1.PodPending, corev1.ContainerState{Waiting: waiting})
	return pod, nil
}

// assignWithPod is assignTo, with a new Pod in the tenant's namespace.
func (i *instance) assignWithPod(t tenant.Tenant, template executor.Template) error {
	pod, err := newPod(t.Name, template)
	if err != nil {
		return err
	}
	return i.assignTo(t, pod.Name, template.CPU, pod)
}

func (i *instance) addPod(pod *corev1.Pod) {
	b, uid := i.backend, pod.UID
	i.pod = types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}
	b.byPodUID.Store(uid, i)
	i.AfterExit(func() { b.byPodUID.Delete(uid) })
	b.Pods.Add(pod)
}

func (i *instance) updatePod(edit func(*corev1.Pod)) {
	if i.pod.Name != "" {
		i.backend.Pods.Update(i.pod, edit)
	}
}

func (i *instance) deletePod() {
	if i.pod.Name != "" {
		i.backend.Pods.Delete(i.pod, i.markEnded)
	}
}

func setState(pod *corev1.Pod, phase corev1.PodPhase, state corev1.ContainerState) {
	container := pod.Spec.Containers[0]
	ready := corev1.ConditionFalse
	if state.Running != nil {
		ready = corev1.ConditionTrue
	}
	pod.Status.Phase = phase
	pod.Status.Conditions = []corev1.PodCondition{
		{Type: corev1.PodReady, Status: ready, LastTransitionTime: metav1.Now()},
	}
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{
		{Name: container.Name, Image: container.Image, Ready: state.Running != nil, State: state},
	}
}

func markRunning(pod *corev1.Pod) {
	running := &corev1.ContainerStateRunning{StartedAt: metav1.Now()}
	setState(pod, corev1.PodRunning, corev1.ContainerState{Running: running})
}

// markEnded gives the Pod its last status, once the sandbox is gone.
func (i *instance) markEnded(pod *corev1.Pod) {
	now := metav1.Now()
	phase := corev1.PodSucceeded
	state := &corev1.ContainerStateTerminated{Reason: "Completed", StartedAt: pod.CreationTimestamp, FinishedAt: now}
	if i.exitReason != nil {
		phase = corev1.PodFailed
		state.Reason = "Error"
		state.Message = i.exitReason.Public
		state.ExitCode = 1
	}
	pod.DeletionTimestamp = &now
	setState(pod, phase, corev1.ContainerState{Terminated: state})
}

// PodLog opens the log of the instance behind a Pod. The log is empty until the instance has been given a function.
func (b *Backend) PodLog(ctx context.Context, pod *corev1.Pod, span logs.Span) (*logs.InstanceReader, error) {
	found, ok := b.byPodUID.Load(pod.UID)
	if !ok {
		return nil, errors.New("the instance has just ended; `tenon logs` shows what it printed")
	}
	i := found.(*instance)
	return b.PodLogs.ReadInstance(ctx, i.source.Tenant, pod.Name, span, i.logged)
}
