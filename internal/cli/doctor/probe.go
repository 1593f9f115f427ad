package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
)

const (
	probeLabel   = "tenon.dev/probe"
	probeAccount = "probe"
	probePort    = 8080

	startTimeout  = 90 * time.Second // includes pulling the image
	policyTimeout = 20 * time.Second
	pollPeriod    = 250 * time.Millisecond
)

var errTimedOut = errors.New("out of time")

// probe tests whether NetworkPolicy is enforced in one direction. It uses two pods: a listener, and a caller that is
// Ready for as long as it can connect to the listener.
//
// The caller must connect before the policy exists, and again after the policy is deleted, so that only the policy
// can explain a blocked connection. The policy is created when both pods already run, so it does not matter that a
// network plugin may take a moment to notice a new pod.
type probe struct {
	client           client.Client
	namespace, image string
	direction        networkingv1.PolicyType
}

func (p probe) name() string { return strings.ToLower(string(p.direction)) }

// run reports whether a policy that denies everything stops the caller.
func (p probe) run(ctx context.Context) (bool, error) {
	listener := p.pod("listener", "listen")
	if err := p.start(ctx, listener); err != nil {
		return false, err
	}
	caller := p.pod("caller", "call", net.JoinHostPort(listener.Status.PodIP, strconv.Itoa(probePort)))
	caller.Spec.Containers[0].ReadinessProbe = &corev1.Probe{
		ProbeHandler:  corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Port: intstr.FromInt32(probePort)}},
		PeriodSeconds: 1, TimeoutSeconds: 5, FailureThreshold: 3,
	}
	if err := p.start(ctx, caller); err != nil {
		return false, err
	}
	if err := p.await(ctx, caller, policyTimeout, ready); err != nil {
		return false, fmt.Errorf("the probe's pods did not connect even with no policy: %w", err)
	}

	confined := listener
	if p.direction == networkingv1.PolicyTypeEgress {
		confined = caller
	}
	policy := &networkingv1.NetworkPolicy{
		ObjectMeta: metav1.ObjectMeta{Namespace: p.namespace, Name: "deny-" + p.name()},
		Spec: networkingv1.NetworkPolicySpec{
			PodSelector: metav1.LabelSelector{MatchLabels: map[string]string{probeLabel: confined.Name}},
			PolicyTypes: []networkingv1.PolicyType{p.direction},
		},
	}
	if err := p.client.Create(ctx, policy); err != nil {
		return false, err
	}
	err := p.await(ctx, caller, policyTimeout, func(pod *corev1.Pod) bool { return !ready(pod) })
	if errors.Is(err, errTimedOut) {
		return false, nil
	} else if err != nil {
		return false, err
	}

	if err := p.client.Delete(ctx, policy); err != nil {
		return false, err
	}
	if err := p.await(ctx, caller, policyTimeout, ready); err != nil {
		return false, fmt.Errorf("the probe's pods did not connect again when the policy was gone: %w", err)
	}
	return true, nil
}

// start creates the pod, and returns once the pod runs and its status has its address.
func (p probe) start(ctx context.Context, pod *corev1.Pod) error {
	if err := p.client.Create(ctx, pod); err != nil {
		return err
	}
	running := func(pod *corev1.Pod) bool { return whyNotRunning(pod) == "" && pod.Status.PodIP != "" }
	err := p.await(ctx, pod, startTimeout, running)
	if errors.Is(err, errTimedOut) {
		return fmt.Errorf("the pod %s did not start in %s: %s",
			pod.Name, startTimeout, cmp.Or(whyNotRunning(pod), "it has no address"))
	}
	return err
}

// await reloads pod until done reports true, or the timeout passes. It gives up early on a pod that will never run.
func (p probe) await(ctx context.Context, pod *corev1.Pod, timeout time.Duration, done func(*corev1.Pod) bool) error {
	for deadline := time.Now().Add(timeout); time.Now().Before(deadline); {
		switch err := p.client.Get(ctx, client.ObjectKeyFromObject(pod), pod); {
		case err != nil:
			return err
		case ended(pod) || cannotPull(pod):
			return fmt.Errorf("the pod %s does not run: %s", pod.Name, whyNotRunning(pod))
		case done(pod):
			return nil
		}
		if !lifecycle.Sleep(ctx, pollPeriod) {
			return ctx.Err()
		}
	}
	return fmt.Errorf("%w after %s", errTimedOut, timeout)
}

func cannotPull(pod *corev1.Pod) bool {
	for _, c := range pod.Status.ContainerStatuses {
		if c.State.Waiting != nil {
			switch c.State.Waiting.Reason {
			case "ErrImagePull", "ImagePullBackOff", "InvalidImageName":
				return true
			}
		}
	}
	return false
}

// pod returns a pod that runs `tenon doctor args...`, at the restricted level and with no token.
func (p probe) pod(part string, args ...string) *corev1.Pod {
	name := p.name() + "-" + part
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: p.namespace, Name: name, Labels: map[string]string{probeLabel: name}},
		Spec: corev1.PodSpec{
			ServiceAccountName: probeAccount, AutomountServiceAccountToken: new(false),
			RestartPolicy: corev1.RestartPolicyNever, TerminationGracePeriodSeconds: new(int64(1)),
			ActiveDeadlineSeconds: new(int64(600)), // in case doctor is killed
			SecurityContext: &corev1.PodSecurityContext{
				RunAsNonRoot:   new(true),
				SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			},
			Containers: []corev1.Container{{
				Name: part, Image: p.image, ImagePullPolicy: corev1.PullIfNotPresent,
				Args:                     append([]string{"doctor"}, args...),
				TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
				Resources:                probeResources(),
				SecurityContext: &corev1.SecurityContext{
					AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
					Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
				},
			}},
		},
	}
}

func probeResources() corev1.ResourceRequirements {
	return corev1.ResourceRequirements{
		Requests: corev1.ResourceList{
			corev1.ResourceCPU: resource.MustParse("1m"), corev1.ResourceMemory: resource.MustParse("16Mi"),
		},
		Limits: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("128Mi")},
	}
}
