package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
	"github.com/tenon-faas/tenon/internal/base/podnames"
	"github.com/tenon-faas/tenon/internal/cli"
)

// checkWorkers says whether the workers are ready, or where there are none, whether the cluster could run them.
func (d *doctor) checkWorkers(ctx context.Context) ([]finding, error) {
	var nodes corev1.NodeList
	if err := d.client.List(ctx, &nodes); err != nil {
		return nil, err
	}
	if d.install.hasWorkers() {
		return d.checkInstalledWorkers(ctx, nodes.Items)
	}
	return d.checkPossibleWorkers(ctx, nodes.Items)
}

// checkPossibleWorkers never fails, since Tenon works without workers.
func (d *doctor) checkPossibleWorkers(ctx context.Context, nodes []corev1.Node) ([]finding, error) {
	// The operator may yet give workers a pool of tainted nodes.
	spec := corev1.PodSpec{
		NodeSelector: map[string]string{corev1.LabelOSStable: "linux"},
		Tolerations:  []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
	}
	survey := surveyNodes(nodes, spec)
	if survey.usable() == 0 {
		return []finding{warning.finding("Workers are off, and no node could run one.").with(survey.unfit...).
			fix("To use workers, add amd64 or arm64 nodes with IPv4 and Linux " + sandboxKernel + " or later.")}, nil
	}
	if d.options.skipProbe {
		return []finding{unknown.finding("Workers are off. Cannot tell whether the cluster would admit them: " +
			"the probe was skipped.").fix("Run doctor without --skip-probe.")}, nil
	}
	if survey.hasUserNamespaces() {
		spec.HostUsers = new(false)
	}
	spec.ServiceAccountName = probeAccount
	spec.AutomountServiceAccountToken = new(false)
	spec.Containers = []corev1.Container{probeWorker(d.probeImage())}
	spec.Tolerations = nil
	return d.inProbeNamespace(ctx, "privileged", func(namespace string) ([]finding, error) {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "worker"}, Spec: spec}
		err := d.client.Create(ctx, pod, client.DryRunAll)
		if isRefusal(err) {
			return []finding{warning.finding("Workers are off, and the cluster would refuse them.").with(err.Error()).
				fix("To use workers, allow privileged containers in the namespace " +
					rbac.WorkerNamespace(d.install.namespace) + ".")}, nil
		} else if err != nil {
			return nil, err
		}
		return []finding{judgePossibleWorkers(survey, inUserNamespace(pod.Spec))}, nil
	})
}

// probeWorker returns a container with the privilege of a worker. It is never run.
func probeWorker(image string) corev1.Container {
	return corev1.Container{
		Name: "worker", Image: cmp.Or(image, chartName), Resources: probeResources(),
		SecurityContext: &corev1.SecurityContext{
			Privileged: new(true), RunAsUser: new(int64(0)), ReadOnlyRootFilesystem: new(true),
		},
	}
}

// isRefusal reports whether admission has refused a pod, as opposed to RBAC, or an API server that is away.
func isRefusal(err error) bool {
	refused := apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
	return refused && !strings.Contains(err.Error(), "cannot create resource")
}

func inUserNamespace(spec corev1.PodSpec) bool { return spec.HostUsers != nil && !*spec.HostUsers }

func judgePossibleWorkers(survey nodeSurvey, userNamespace bool) finding {
	const could = "Workers are off. With workers.enabled=true they could run on %s, %s."
	nodes := cli.Counted(survey.usable(), "node")
	if userNamespace {
		return passed.finding(could, nodes, "each in a user namespace")
	}
	return passed.finding(could, nodes, "as privileged pods").with(slices.Concat(survey.unfit, survey.hostUsers)...)
}

func (d *doctor) checkInstalledWorkers(ctx context.Context, nodes []corev1.Node) ([]finding, error) {
	namespace := rbac.WorkerNamespace(d.install.namespace)
	var deployments appsv1.DeploymentList
	err := d.client.List(ctx, &deployments, client.InNamespace(namespace), client.HasLabels{podnames.WorkerLabel})
	if err != nil {
		return nil, err
	}
	if len(deployments.Items) == 0 {
		return []finding{failed.finding("The namespace %s has no Deployment of workers.", namespace).
			fix("Have the chart make them again:", d.applyChart())}, nil
	}
	// The chart gives every language the same privilege and the same nodes.
	template := deployments.Items[0].Spec.Template
	findings := []finding{d.judgeWorkerNodes(surveyNodes(nodes, template.Spec), inUserNamespace(template.Spec))}

	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Namespace, pod.GenerateName = namespace, podnames.WorkerPrefix
	err = d.client.Create(ctx, pod, client.DryRunAll)
	if isRefusal(err) {
		findings = append(findings, failed.finding("The cluster refuses new workers.").with(err.Error()).
			fix("Remove the cause. The namespace "+namespace+" needs the Pod Security level privileged, "+
				"and an exception from any policy that forbids privileged containers."))
	} else if err != nil {
		return findings, err
	}

	var secret corev1.Secret
	err = d.client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: podnames.WorkerSecret}, &secret)
	if client.IgnoreNotFound(err) != nil {
		return findings, err
	}
	findings = append(findings, d.judgeWorkerSecret(&secret)...)

	for _, deployment := range deployments.Items {
		f := passed.finding("%s has no pods, until a function needs one.", deployment.Name)
		if replicas(&deployment) > 0 {
			f, err = d.checkDeployment(ctx, &deployment)
			if err != nil {
				return findings, err
			}
		}
		findings = append(findings, f)
	}
	return findings, nil
}

// judgeWorkerSecret returns a finding only if something is wrong. A Secret without a name does not exist.
func (d *doctor) judgeWorkerSecret(secret *corev1.Secret) []finding {
	if secret.Name == "" {
		return []finding{failed.finding("The Secret %s is missing, so no worker can start.", podnames.WorkerSecret).
			fix("Have the chart make it again:", d.applyChart())}
	}
	if len(secret.Data[podnames.WorkerCAKey]) == 0 || len(secret.Data[podnames.WorkerSeedKey]) == 0 {
		return []finding{failed.finding("The Secret %s is empty, so no worker can start.", podnames.WorkerSecret).
			fix("The leading controller fills it. Mend the other findings first. Its log says more:",
				d.kubectl("logs", "-n", d.install.namespace, "-l", "svc=executor"))}
	}
	return nil
}

// judgeWorkerNodes compares the nodes that workers may be placed on with the privilege that workers have.
func (d *doctor) judgeWorkerNodes(survey nodeSurvey, userNamespace bool) finding {
	const keepOff = "Keep workers off those nodes with workers.nodeSelector"
	switch {
	case survey.matching == 0:
		return warning.finding("No node takes workers now, so their functions get pods.").
			fix("Unless an autoscaler will add a node, compare workers.nodeSelector, .affinity and .tolerations "+
				"with the nodes:", d.kubectl("get", "nodes", "--show-labels"))
	case len(survey.unfit) > 0:
		return failed.finding("Workers may be placed on nodes that cannot run them:").with(survey.unfit...).
			fix(keepOff + ", or upgrade the nodes.")
	case userNamespace && !survey.hasUserNamespaces():
		return failed.finding("Workers ask for user namespaces, but may be placed on nodes that have none:").
			with(survey.hostUsers...).
			fix(keepOff+". Or let workers be privileged pods:", d.applyChart("--set", "workers.privilege=privileged"))
	case !userNamespace && survey.hasUserNamespaces():
		return warning.finding("Workers are privileged pods, though all their nodes have user namespaces.").
			fix("Give them less privilege:", d.applyChart("--set", "workers.privilege=userNamespace"))
	}
	where := fmt.Sprintf("Workers can run on %s", cli.Counted(survey.usable(), "node"))
	if userNamespace {
		return passed.finding("%s, each in a user namespace.", where)
	}
	return passed.finding("%s, as privileged pods.", where).with(survey.hostUsers...)
}
