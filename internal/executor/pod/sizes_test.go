package pod

import (
	"errors"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/executor"
	"github.com/tenon-faas/tenon/internal/instance/runtimes"
	"github.com/tenon-faas/tenon/internal/instance/task"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/internal/tenant/quota"
	"github.com/tenon-faas/tenon/test/testenv"
)

// counted returns what a ResourceQuota counts for a pod, and fails where that would refuse it.
func counted(t *testing.T, pod *corev1.Pod) quota.Use {
	t.Helper()
	sum := quota.Use{Pods: 1}
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) { // an init container of ours is a sidecar
		requests, limits := c.Resources.Requests, c.Resources.Limits
		own := quota.Use{
			RequestsCPU: requests.Cpu().MilliValue(), LimitsCPU: limits.Cpu().MilliValue(),
			RequestsMemory: requests.Memory().Value(), LimitsMemory: limits.Memory().Value(),
		}
		if own.RequestsCPU <= 0 || own.RequestsMemory <= 0 || own.LimitsCPU < own.RequestsCPU || own.LimitsMemory < own.RequestsMemory {
			t.Errorf("the container %s has %+v", c.Name, own)
		}
		sum = sum.Plus(own)
	}
	return sum
}

// instanceUnder and taskUnder also check that the executor counts a pod as the cluster does.
func instanceUnder(t *testing.T, p *plan.Plan, env *fissionv1.Environment) quota.Use {
	t.Helper()
	b := newBackend()
	template, _ := b.Template(env, nil, executor.SizesOf(p))
	s, err := b.shapeOf(env, nil, executor.SizesOf(p))
	testenv.Must(t, err)
	if got := counted(t, b.manifest(types.NamespacedName{}, s)); got != template.Use {
		t.Errorf("the pod takes %+v, and is counted as %+v", got, template.Use)
	}
	return template.Use
}

func taskUnder(t *testing.T, p *plan.Plan) quota.Use {
	t.Helper()
	b := newBackend()
	job := task.Task{Toolchain: task.Toolchain{Language: runtimes.Go}, Env: environment("golang:1", nil, nil), Memory: 2 << 30, Plan: *p}
	use, err := b.TaskUse(job)
	testenv.Must(t, err)
	s, err := b.taskShape(job)
	testenv.Must(t, err)
	if got := counted(t, b.manifest(types.NamespacedName{}, s)); got != use {
		t.Errorf("the pod takes %+v, and is counted as %+v", got, use)
	}
	return use
}

func TestStandardRunsAllItsFunctionsBesideABuild(t *testing.T) {
	standard := plan.Builtin(0)[plan.Standard]
	for _, image := range []string{"python:3", "golang:1", "acme/gated"} {
		sum := taskUnder(t, standard)
		if sum.LimitsCPU < 2000 || sum.LimitsMemory < 1<<30 {
			t.Errorf("a build gets only %+v", sum)
		}
		for range standard.Quotas.Functions {
			sum = sum.Plus(instanceUnder(t, standard, environment(image, nil, nil)))
		}
		if shortage := (quota.Use{}).FirstShortage(sum, standard.Quotas); shortage != nil || sum.Pods != 21 {
			t.Errorf("%s: %+v does not fit: %v", image, sum, shortage)
		}
	}
}

func TestSizesUnderOtherPlans(t *testing.T) {
	small := *plan.Builtin(0)[plan.Standard]
	small.Quotas.LimitsCPU, small.Quotas.LimitsMemory = 1000, 512<<20
	if shortage := (quota.Use{}).FirstShortage(taskUnder(t, &small), small.Quotas); shortage != nil {
		t.Errorf("a small plan can never build: %v", shortage)
	}
	instanceUnder(t, &plan.Plan{Quotas: plan.Quotas{LimitsCPU: 4000}}, environment("python:3", nil, nil))
	if got := instanceUnder(t, &small,
		environment("python:3", raw(t, "resources: {requests: {cpu: 2, memory: 1Gi}}"), nil)); got.LimitsCPU != 2150 {
		t.Errorf("a request above the plan's size gave %+v", got)
	}
}

// A pod is adopted only if this digest is the one that it was started with.
func TestTeamKeepsItsTemplates(t *testing.T) {
	template, _ := newBackend().Template(environment("python:3", nil, nil), nil, executor.SizesOf(plan.Builtin(0)[plan.Team]))
	if got := template.Digest(); got != "f3f854a0bf9d5204d68776361b1e7a2cb222d9e62027a30ee6f510b52ce54ed2" {
		t.Errorf("the digest is %s, of %s", got, template.More)
	}
}

func TestAForeignQuotaGetsItsLimits(t *testing.T) {
	pod, _, err := newBackend().podOf(environment("acme/gated", nil, nil), nil)
	testenv.Must(t, err)
	limitEveryCPU(pod)
	counted(t, pod)
}

func TestWhichRefusalsAreAQuotas(t *testing.T) {
	forbidden := func(why string) error {
		return apierrors.NewForbidden(corev1.Resource("pods"), "own-1", errors.New(why))
	}
	for want, errs := range map[bool][]error{
		true: {
			forbidden("exceeded quota: full, requested: pods=1, used: pods=2, limited: pods=2"),
			forbidden("status unknown for quota: new, resources: pods"),
			apierrors.NewConflict(corev1.Resource("resourcequotas"), "busy", errors.New("the object has been modified")),
		},
		false: {forbidden("violates PodSecurity"), apierrors.NewBadRequest("exceeded quota is no name")},
	} {
		for _, err := range errs {
			if got := createError(err); errors.Is(got, lease.ErrQuota) != want || (want && strings.Contains(got.Error(), "own-1")) {
				t.Errorf("%v became %v", err, got)
			}
		}
	}
}
