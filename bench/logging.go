package main

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
)

// The targets for warm calls to a server that logs each of them, as multiples of other rates in the same run.
const loggingTimesFission, loggingTimesDirect = 1.5, 0.8

const (
	// stockPort is where Fission's images listen.
	stockPort = 8888
	// logRest is the pause after a turn, in which a platform reads the rest of that turn's log.
	logRest = 1500 * time.Millisecond
)

const errNoStockImage unmeasurable = "it needs -stock-image"

// callee is one way to reach Fission's Node.js server, and what its turns have measured.
type callee struct {
	name, url string
	rates     []float64
	// calls and cpu are the totals of all turns.
	calls float64
	cpu   cpuByProgram
}

// loggingServer compares warm calls to Fission's Node.js server, which logs each call, through Tenon with those to the
// same server when it is silent, when it is called directly, and when it is behind a Fission.
func loggingServer(ctx context.Context, c comparison, image string, turn time.Duration) ([]row, error) {
	if image == "" {
		return nil, errNoStockImage
	}
	ours, silent := &callee{name: "through Tenon"}, &callee{name: "through Tenon, silent"}
	direct, theirs := &callee{name: "directly"}, &callee{name: "through Fission"}
	all := []*callee{ours, silent, direct}
	var errs [4]error
	ours.url, errs[0] = c.ours.stockFunction(ctx, image, "info")
	silent.url, errs[1] = c.ours.stockFunction(ctx, image, "silent")
	direct.url, errs[2] = c.ours.stockPod(ctx, image)
	if c.fission != nil {
		theirs.url, errs[3] = c.fission.stockFunction(ctx, image, "info")
		all = append(all, theirs)
	}
	if err := cmp.Or(errs[:]...); err != nil {
		return nil, err
	}
	if err := takeTurns(ctx, all, turn); err != nil {
		return nil, err
	}
	rows := []row{
		ours.against(theirs, "Fission", loggingTimesFission),
		ours.against(direct, "the pod called directly", loggingTimesDirect),
		ours.against(silent, "the same with no log", 0),
	}
	for _, callee := range all {
		rows = append(rows, row{name: "CPU for each call " + callee.name, measured: callee.cpu.per(callee.calls)})
	}
	return rows, nil
}

// takeTurns warms up the JIT of each callee's server, and then calls them in turn.
func takeTurns(ctx context.Context, all []*callee, turn time.Duration) error {
	for _, c := range all {
		if _, err := callsPerSecond(ctx, c.url, warmRoundTime/2); err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
	}
	for range warmRounds {
		for _, c := range all {
			before := readCPUByProgram()
			rate, err := callsPerSecond(ctx, c.url, turn)
			if err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
			time.Sleep(logRest)
			c.rates = append(c.rates, rate)
			c.calls += rate * turn.Seconds()
			c.cpu = c.cpu.plus(readCPUByProgram().since(before))
		}
	}
	return nil
}

// against reports the median of the rounds' ratios. A target of 0 is none.
func (c *callee) against(other *callee, what string, target float64) row {
	name := "a server that logs each call, against " + what
	if len(other.rates) == 0 {
		return notMeasured(name, "it needs -fission-router-url")
	}
	ratio := medianRatio(c.rates, other.rates)
	r := row{
		name:     name,
		measured: fmt.Sprintf("%.2f × (%.0f/s against %.0f/s)", ratio, median(c.rates), median(other.rates)),
	}
	if target > 0 {
		r.target, r.met = fmt.Sprintf("≥ %.1f ×", target), ratio >= target
	}
	return r
}

// stockFunction returns the URL of a function with one instance, on Fission's Node.js server at a level of logging.
func (p *platform) stockFunction(ctx context.Context, image, level string) (string, error) {
	ns, err := p.namespace(ctx)
	if err != nil {
		return "", err
	}
	container := fmt.Appendf(nil, `{"name": "env", "env": [{"name": "LOG_LEVEL", "value": %q}]}`, level)
	err = p.kube.Create(ctx, &fissionv1.Environment{
		ObjectMeta: p.meta(ns.Name, "env"),
		Spec: fissionv1.EnvironmentSpec{
			Version: 3,
			Runtime: fissionv1.Runtime{Image: image, Container: &runtime.RawExtension{Raw: container}},
		},
	})
	if err := cmp.Or(err, p.enrol(ctx, ns)); err != nil {
		return "", err
	}
	url, err := p.function(ctx, ns, nodeJS(), "f", fissionv1.FunctionSpec{
		InvokeStrategy: deployment(1),
		RequestsPerPod: 100,
	})
	if err != nil {
		return "", err
	}
	return url, await200(ctx, url)
}

// stockPod returns the URL of Fission's Node.js server in a pod of no platform, so that nothing reads its log.
func (p *platform) stockPod(ctx context.Context, image string) (string, error) {
	ns, err := p.namespace(ctx)
	if err != nil {
		return "", err
	}
	meta := metav1.ObjectMeta{Namespace: ns.Name, Name: "bare"}
	code := &corev1.ConfigMap{ObjectMeta: meta, Data: map[string]string{"f.js": nodeJS().code}}
	source := &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: code.Name}}
	volume := corev1.Volume{Name: "code", VolumeSource: corev1.VolumeSource{ConfigMap: source}}
	listening := corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt32(stockPort)}}
	pod := &corev1.Pod{ObjectMeta: meta, Spec: corev1.PodSpec{
		TerminationGracePeriodSeconds: new(int64(1)),
		ServiceAccountName:            meta.Name,
		Volumes:                       []corev1.Volume{volume},
		Containers: []corev1.Container{{
			Name: "server", Image: image,
			VolumeMounts: []corev1.VolumeMount{{Name: "code", MountPath: "/code"}},
			StartupProbe: &corev1.Probe{ProbeHandler: listening, PeriodSeconds: 1, FailureThreshold: 60},
		}},
	}}
	// The namespace's default account may not exist yet.
	for _, obj := range []client.Object{&corev1.ServiceAccount{ObjectMeta: meta}, code, pod} {
		if err := p.kube.Create(ctx, obj); err != nil {
			return "", err
		}
	}
	err = await(ctx, "the bare pod", 200*time.Millisecond, func() (bool, error) {
		err := p.kube.Get(ctx, client.ObjectKeyFromObject(pod), pod)
		return isReady(*pod), err
	})
	if err != nil {
		return "", err
	}
	url := "http://" + net.JoinHostPort(pod.Status.PodIP, fmt.Sprint(stockPort)) + "/"
	if err := specialize(ctx, url, "/code/f.js"); err != nil {
		return "", err
	}
	return url, await200(ctx, url)
}

// specialize makes the server of one of Fission's images load a file.
func specialize(ctx context.Context, url, file string) error {
	body := strings.NewReader(fmt.Sprintf(`{"filepath": %q}`, file))
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url+"v2/specialize", body)
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("the image of -stock-image answered /v2/specialize with %s", response.Status)
	}
	return nil
}
