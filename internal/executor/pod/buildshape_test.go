package pod

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
	"github.com/tenon-faas/tenon/internal/instance/runtimes"
	"github.com/tenon-faas/tenon/internal/instance/task"
	"github.com/tenon-faas/tenon/test/testenv"
)

func (b *Backend) buildPodOf(env *fissionv1.Environment) (*corev1.Pod, error) {
	toolchain, err := b.Toolchain(env)
	if err != nil {
		return nil, err
	}
	s, err := b.taskShape(task.Task{Toolchain: toolchain, Env: env, Memory: 2 << 30})
	if err != nil {
		return nil, err
	}
	return b.manifest(types.NamespacedName{Namespace: "acme", Name: "build"}, s), nil
}

func TestWhatBuildsAnEnvironment(t *testing.T) {
	for _, tt := range []struct {
		forFission              bool
		runtime, builder, image string
		want                    task.Kind
		gated                   bool
	}{
		{true, "fission/python-env", "ghcr.io/fission/python-builder:1", "python:3", task.BuiltIn, false},
		{true, "fission/go-env-1.25", "fission/go-builder-1.25", "golang:1", task.BuiltIn, false},
		{true, "fission/php-env", "", "composer:2", task.BuiltIn, false},
		{false, "python:3.12", "", "python:3.12", task.BuiltIn, true},
		{true, "fission/node-env", "acme/builder", "acme/builder", task.Image, true},
		{false, "fission/go-env", "fission/go-builder", "fission/go-builder", task.Image, true},
		{false, "fission/node-env", "", "", task.None, false},
	} {
		b, env := newBackend(), environment(tt.runtime, nil, nil)
		b.ForFissionImages = tt.forFission
		b.ComposerImage = "composer:2"
		b.Images[runtimes.PHP] = "php:8"
		env.Spec.Builder.Image = tt.builder
		if got, err := b.Toolchain(env); err != nil || got.Kind != tt.want {
			t.Errorf("%+v: got %+v, %v", tt, got, err)
		}
		if tt.want == task.None {
			continue
		}
		pod, err := b.buildPodOf(env)
		testenv.Must(t, err)
		own := pod.Spec.Containers[len(pod.Spec.Containers)-1]
		if own.Image != tt.image || (len(pod.Spec.InitContainers) == 1) != tt.gated || own.Resources.Limits.Memory().String() != "2Gi" ||
			pod.Spec.ServiceAccountName != rbac.BuilderAccount || *pod.Spec.AutomountServiceAccountToken ||
			*own.SecurityContext.AllowPrivilegeEscalation || *own.SecurityContext.RunAsNonRoot != (tt.want == task.BuiltIn) {
			t.Errorf("%+v: got the pod %+v", tt, pod.Spec)
		}
	}
	if _, err := newBackend().Toolchain(environment("acme/runtime", nil,
		nil)); err == nil || !strings.Contains(err.Error(), "spec.builder.image") {
		t.Errorf("an image with no builder gave %v", err)
	}
}

func TestABuildersPodspecIsChecked(t *testing.T) {
	b, env := newBackend(), environment("acme/runtime", nil, nil)
	env.Spec.Builder = fissionv1.Builder{
		Image: "acme/builder", Container: raw(t, "securityContext: {privileged: true}"),
		PodSpec: raw(t, "{hostNetwork: true, containers: [{name: fetcher}]}"),
	}
	_, err := b.buildPodOf(env)
	for _, field := range []string{"container.securityContext.privileged", "podspec.hostNetwork", "podspec.containers[0]"} {
		if want := "spec.builder." + field +
			" is not allowed"; err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(b.Assess(env).Message, want) {
			t.Errorf("got %v and %+v, want %q", err, b.Assess(env), want)
		}
	}
}

func TestABuiltInBuildRunsWhereItsFunctionsDo(t *testing.T) {
	env := environment("python:3", raw(t, "env: [{name: FOR_FUNCTIONS, value: x}]"), raw(t, "nodeSelector: {arch: arm64}"))
	env.Spec.ImagePullSecret, env.Spec.Builder.Container = "pull", raw(t,
		"{name: builder, image: other, envFrom: [{secretRef: {name: pip}}]}")
	pod, err := newBackend().buildPodOf(env)
	testenv.Must(t, err)
	own := pod.Spec.Containers[0]
	if pod.Spec.NodeSelector["arch"] != "arm64" || len(pod.Spec.ImagePullSecrets) != 1 || own.Image != "python:3" ||
		len(own.EnvFrom) != 1 || strings.Contains(own.String(), "FOR_FUNCTIONS") {
		t.Errorf("got the pod %+v", pod.Spec)
	}
}
