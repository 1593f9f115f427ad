package doctor

import (
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
	"github.com/tenon-faas/tenon/internal/base/version"
)

const (
	adminPort     = "9090"
	readyzTimeout = 5 * time.Second
)

func (d *doctor) checkRoles(ctx context.Context) ([]finding, error) {
	var findings []finding
	for _, role := range rbac.Roles() {
		f, err := d.checkRole(ctx, role)
		if err != nil {
			return findings, err
		}
		findings = append(findings, f)
	}
	return findings, nil
}

func (d *doctor) checkRole(ctx context.Context, role rbac.Role) (finding, error) {
	name := role.Account()
	namespace := d.install.namespace
	deployment := d.install.deployments[role]
	if deployment == nil {
		return failed.finding("The Deployment %s does not exist.", name).
			fix("Apply the chart again:", d.applyChart()), nil
	}
	if replicas(deployment) == 0 {
		return failed.finding("%s is scaled to zero.", name).
			fix("Start it:", d.kubectl("scale", "deployment", name, "-n", namespace, "--replicas=1")), nil
	}
	return d.checkDeployment(ctx, deployment)
}

// checkDeployment says whether a Deployment has all its pods, and why each of the others is not ready.
func (d *doctor) checkDeployment(ctx context.Context, deployment *appsv1.Deployment) (finding, error) {
	name := deployment.Name
	namespace := deployment.Namespace
	wanted := replicas(deployment)
	selector := metav1.FormatLabelSelector(deployment.Spec.Selector)
	pods, err := d.core.Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return finding{}, err
	}
	// Old pods keep a Deployment available while its rollout is stuck, so every pod counts.
	problems := rolloutProblems(deployment)
	for _, pod := range pods.Items {
		if pod.DeletionTimestamp == nil && !ended(&pod) && !ready(&pod) {
			problems = append(problems, pod.Name+": "+d.whyNotReady(ctx, &pod))
		}
	}
	verdict := warning
	available := deployment.Status.AvailableReplicas
	if available == 0 {
		verdict = failed
	} else if available >= wanted && len(problems) == 0 {
		return passed.finding("%s has %d of %d pods available.", name, available, wanted), nil
	}
	return verdict.finding("%s has %d of %d pods available.", name, available, wanted).with(problems...).
		fix("Mend the other findings first. Its pods' Events and logs say more:",
			d.kubectl("describe", "pods", "-n", namespace, "-l", selector),
			d.kubectl("logs", "-n", namespace, "-l", selector)), nil
}

func replicas(deployment *appsv1.Deployment) int32 {
	if deployment.Spec.Replicas == nil {
		return 1
	}
	return *deployment.Spec.Replicas
}

func rolloutProblems(deployment *appsv1.Deployment) []string {
	var problems []string
	for _, c := range deployment.Status.Conditions {
		if c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue ||
			c.Type == appsv1.DeploymentProgressing && c.Status == corev1.ConditionFalse {
			problems = append(problems, c.Message)
		}
	}
	return problems
}

// whyNotReady says why a role's or a worker's pod is not ready. If the pod runs, the answer comes from its /readyz.
func (d *doctor) whyNotReady(ctx context.Context, pod *corev1.Pod) string {
	if why := whyNotRunning(pod); why != "" {
		return why
	}
	ctx, cancel := context.WithTimeout(ctx, readyzTimeout)
	defer cancel()
	body, err := d.core.Pods(pod.Namespace).ProxyGet("http", pod.Name, adminPort, "readyz", nil).DoRaw(ctx)
	switch {
	case err == nil:
		return "it has just become ready"
	case len(body) == 0 || body[0] == '{': // the API server's own answer
		return fmt.Sprintf("it is not ready, and cannot be asked why: %v", err)
	}
	return string(body)
}

func (d *doctor) checkVersions(context.Context) ([]finding, error) {
	var images, details []string
	for _, role := range rbac.Roles() {
		if image := d.install.image(role); image != "" {
			images = append(images, image)
			details = append(details, role.Account()+": "+image)
		}
	}
	images = slices.Compact(images)
	if len(images) != 1 {
		return []finding{warning.finding("The roles do not share one image.").with(details...).
			fix("Apply the chart again"+helm3, d.applyChart("--force-conflicts"))}, nil
	}
	own := version.Get().Version
	return []finding{passed.finding("Every role has the image %s. This tenon is %s.", images[0], own)}, nil
}
