package e2e

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestServeShowsInstancesAsPods(t *testing.T) {
	t.Parallel()
	s := shared(t)
	ns := s.tenant(t)
	config, err := s.restConfig()
	testenv.Must(t, err)
	pods := coreclient.NewForConfigOrDie(config).Pods(ns.name)
	before, err := pods.List(t.Context(), metav1.ListOptions{})
	testenv.Must(t, cmp.Or(err, same("the pods of a new tenant", len(before.Items), 0)))
	ns.deployPrinter(func(f *fissionv1.FunctionSpec) { f.RequestsPerPod = 100 })
	for i := range 3 {
		ns.get(fmt.Sprint("/f?out=call+", i)).want(t, 200)
	}

	loaded, err := pods.List(t.Context(), metav1.ListOptions{
		LabelSelector: "functionName=f,environmentName in (node),managed=false", FieldSelector: "status.phase=Running",
	})
	testenv.Must(t, cmp.Or(err, same("the function's pods", len(loaded.Items), 1)))
	name := loaded.Items[0].Name
	equal(t, "the table", strings.Join(strings.Fields(s.kubectl(t, "get", "po", "-n", ns.name))[:9], " "),
		"NAME READY STATUS RESTARTS AGE "+name+" 1/1 Running 0")
	contains(t, s.kubectl(t, "describe", "pod", name, "-n", ns.name), "ghcr.io/fission/node-env", "functionName=f")
	log := func(opts corev1.PodLogOptions) string {
		result := pods.GetLogs(name, &opts).Do(t.Context())
		if err := result.Error(); err != nil {
			return err.Error()
		}
		text, _ := result.Raw()
		return string(text)
	}
	testenv.Eventually(t, func() error {
		return same("the log", log(corev1.PodLogOptions{}), "imported\ncall 0\ncall 1\ncall 2\n")
	})
	equal(t, "its tail", s.kubectl(t, "logs", "-n", ns.name, "-l", "functionName=f", "--tail", "2", "--since", "1h"), "call 1\ncall 2\n")
	equal(t, "its first bytes", log(corev1.PodLogOptions{LimitBytes: new(int64(3))}), "imp")
	equal(t, "its future", log(corev1.PodLogOptions{SinceTime: new(metav1.Unix(1<<32, 0))}), "")
	contains(t, log(corev1.PodLogOptions{Timestamps: true}), "Z call 2\n")
	contains(t, log(corev1.PodLogOptions{Container: "nope", TailLines: new(int64(-1)), Previous: true}),
		`its only one is "node"`, "tailLines must be", "no previous log")

	for _, refused := range [][]string{{"delete", "pod", name}, {"exec", name, "--", "id"}} {
		out, _ := s.tryKubectl(t, "", append([]string{"-n", ns.name}, refused...)...)
		contains(t, out, "Pods only show the instances")
	}
	contains(t, fmt.Sprint(s.kube.Create(t.Context(), &corev1.Service{ObjectMeta: ns.meta("mine")})), "you can only read")

	following, err := pods.GetLogs(name, &corev1.PodLogOptions{Follow: true, TailLines: new(int64(0))}).Stream(t.Context())
	testenv.Must(t, err)
	defer following.Close()
	lines := bufio.NewReader(following)
	ns.get("/f?out=live").want(t, 200)
	line, _ := lines.ReadString('\n')
	equal(t, "a line that is followed", line, "live\n")
	ns.delete(&fissionv1.Function{ObjectMeta: ns.meta("f")})
	_, err = io.Copy(io.Discard, lines) // it ends with the instance
	testenv.Must(t, err)

	events, err := pods.Watch(t.Context(), metav1.ListOptions{ResourceVersion: loaded.ResourceVersion})
	testenv.Must(t, err)
	defer events.Stop()
	event := <-events.ResultChan()
	if pod, ok := event.Object.(*corev1.Pod); !ok || event.Type != watch.Deleted || pod.Name != name ||
		pod.Status.Phase != corev1.PodSucceeded {
		t.Errorf("the watch from the list gives %+v", event)
	}
	old, err := pods.Watch(t.Context(), metav1.ListOptions{ResourceVersion: "4000000000"})
	testenv.Must(t, err)
	defer old.Stop()
	equal(t, "a version of another run has expired", apierrors.IsResourceExpired(apierrors.FromObject((<-old.ResultChan()).Object)), true)
}
