//go:build cluster

package e2e

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/wait"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/base/podnames"
	"github.com/tenon-faas/tenon/internal/console/admin"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/test/testenv"
)

// The suite installs the chart in this namespace of the cluster that KUBECONFIG
// names, and leaves it there. Only the tests themselves act as the admin.
const releaseNamespace = "tenon"

// The values of the label svc, which gives a pod's role.
const (
	controllers = "executor"
	routers     = "router"
	consoles    = "console"
	storages    = "storagesvc"
)

// buildLabel marks the pods of builds.
const buildLabel = "tenon.dev/build"

// release is the installed chart.
type release struct {
	*server
	core coreclient.CoreV1Interface
	// streams is the address of storage's JetStream.
	streams string
	stop    context.CancelFunc
	logs    sync.WaitGroup
	// counted holds the counters as they were when a test got the cluster to itself. metric subtracts them.
	counted map[string]float64
	// functionPods holds the namespace of each function's pod that there has been, by the pod's name.
	functionPods sync.Map
}

// identityConfig is the console's identity configuration, which every upgrade must pass again.
var identityConfig string

func init() { launchShared, onCluster = install, true }

func cluster(t *testing.T) *release { return shared(t).installed.(*release) }

func helm(args ...string) error {
	if out, err := exec.Command("helm", append(args, "--namespace", releaseNamespace)...).CombinedOutput(); err != nil {
		return fmt.Errorf("helm %v: %w\n%s", args, err, out)
	}
	return nil
}

// upgrade installs or upgrades the chart with the suite's values, and with values of the form name=value.
func upgrade(values ...string) error {
	image := os.Getenv("TENON_TEST_IMAGE")
	at := strings.LastIndexByte(image, ':')
	if at < 0 {
		return errors.New("set TENON_TEST_IMAGE to an image of this checkout that the cluster has; see docs/contributor/development.md")
	}
	args := []string{
		"upgrade", "--install", "tenon", "../../charts/tenon", "--create-namespace", "--wait", "--set", "runtimes.forFissionImages=true",
		"--set-string", "image.repository=" + image[:at], "--set-string", "image.tag=" + image[at+1:],
		"--set", "router.trustedNamespaces={" + trustedNamespace + "}",
		"--set", "console.demoLogins=true", "--set-json", "console.identity=" + identityConfig,
		"--set-string", "openTelemetry.otlpCollectorEndpoint=" + sharedCollector.Address,
		"--set-string", "openTelemetry.tracesSampler=" + sampler,
	}
	args = append(args, "--set", "router.trustedProxies={10.0.0.0/8,172.16.0.0/12}") // among them the node, which the tests call from
	// Tests hold a call open by leaving its body unfinished.
	args = append(args, "--set", "router.clientTimeout=10m")
	args = append(args, "--force-conflicts") // tests write the plans themselves
	plans := suitePlans()
	if sharedServer != nil && sharedServer.plans.plans != nil {
		plans = sharedServer.plans.plans
	}
	args = append(args, "--set-json", "plans="+string(asJSON(plans)))
	for _, language := range []string{"python", "nodejs", "go", "php", "ruby"} {
		if image := os.Getenv("TENON_TEST_" + strings.ToUpper(language) + "_IMAGE"); image != "" {
			args = append(args, "--set-string", "runtimes."+language+".image="+image)
		}
	}
	if image := os.Getenv("TENON_TEST_COMPOSER_IMAGE"); image != "" {
		args = append(args, "--set-string", "runtimes.php.composerImage="+image)
	}
	for _, value := range slices.Concat(workerValues, values) {
		if strings.HasPrefix(value, "workers.") { // among them are numbers and booleans
			args = append(args, "--set", value)
		} else {
			args = append(args, "--set-string", value)
		}
	}
	return helm(args...)
}

func install(s *server, identity string) error {
	identityConfig = identity
	config, err := s.restConfig()
	if err = cmp.Or(err, upgrade()); err != nil {
		return err
	}
	r := &release{server: s}
	s.installed, s.output = r, &buffer{}
	if s.kube, err = kube.NewClient(config); err != nil {
		return err
	}
	if r.core, err = coreclient.NewForConfig(config); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.Background())
	r.stop = stop
	r.logs.Go(func() { r.followLogs(ctx, releaseNamespace, "svc") })
	r.logs.Go(func() { r.followLogs(ctx, "", kube.InstanceLabel) })
	r.logs.Go(func() { r.followLogs(ctx, "", podnames.WorkerLabel) })
	if err := r.connect(ctx); err != nil {
		return err
	}
	conn, err := r.dialStreams(ctx)
	if err == nil {
		r.logs.Go(func() { r.followStoredLogs(ctx, conn) })
	}
	return err
}

// connect finds the release's addresses. It creates Services for the admin listeners and the streams, so that their addresses outlast a
// restart.
func (r *release) connect(ctx context.Context) error {
	address := map[string]string{}
	for _, name := range []string{"router", "tenon-console", "test-" + routers, "test-" + storages, "test-streams"} {
		service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: releaseNamespace, Name: name}}
		if svc, ok := strings.CutPrefix(name, "test-"); ok {
			service.Spec = corev1.ServiceSpec{
				Selector: map[string]string{"svc": svc}, Ports: []corev1.ServicePort{{Port: 80, TargetPort: intstr.FromInt32(9090)}},
			}
			if svc == "streams" {
				service.Spec.Selector["svc"] = storages
				service.Spec.Ports[0].TargetPort = intstr.FromInt32(4222)
			}
			if err := client.IgnoreAlreadyExists(r.kube.Create(ctx, service)); err != nil {
				return err
			}
		}
		if err := r.kube.Get(ctx, client.ObjectKeyFromObject(service), service); err != nil {
			return err
		}
		address[name] = service.Spec.ClusterIP
	}
	var credentials corev1.Secret
	if err := r.kube.Get(ctx, client.ObjectKey{Namespace: releaseNamespace, Name: "tenon-credentials"}, &credentials); err != nil {
		return err
	}
	r.streams = address["test-streams"] + ":80"
	delete(address, "test-streams") // which does not speak HTTP
	r.router = "http://" + address["router"] + ":80"
	r.admin = admin.Client{URL: "http://" + address["test-"+routers], Token: string(credentials.Data["admin-token"])}
	r.env = map[string]string{
		"TENON_CONSOLE_URL": "http://" + address["tenon-console"], "TENON_ADMIN_URL": r.admin.URL, "TENON_ADMIN_TOKEN": r.admin.Token,
		"FISSION_STORAGESVC_URL": "http://operator:" + r.admin.Token + "@" + address["test-"+storages],
	}
	// The node learns of a Service's pods a moment after they are ready.
	return wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		for _, ip := range address {
			if fetch(ctx, "GET", "http://"+ip+"/", nil).status == 0 {
				return false, nil
			}
		}
		return true, nil
	})
}

// fromCache keeps an API server on an older etcd from ending a watch at once.
func fromCache() client.ListOption {
	return &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}}
}

// followLogs copies the output of the pods that have a label to r.output. A function's lines get the prefix that `tenon
// serve` logs them with. It also fills r.functionPods.
func (r *release) followLogs(ctx context.Context, namespace, label string) {
	followed := map[string]bool{}
	for ctx.Err() == nil {
		events, err := r.kube.Watch(ctx, &corev1.PodList{}, client.InNamespace(namespace), client.HasLabels{label}, fromCache())
		if err != nil {
			lifecycle.Sleep(ctx, 200*time.Millisecond)
			continue
		}
		for event := range events.ResultChan() {
			pod, ok := event.Object.(*corev1.Pod)
			if !ok {
				break
			}
			if label == kube.InstanceLabel && pod.Labels[buildLabel] == "" {
				r.functionPods.Store(pod.Name, pod.Namespace)
			}
			for _, c := range pod.Status.ContainerStatuses {
				if c.Name != "fetcher" && c.ContainerID != "" && c.State.Waiting == nil && !followed[c.ContainerID] {
					followed[c.ContainerID] = true
					r.logs.Go(func() { r.copyLog(ctx, pod, c.Name) })
				}
			}
		}
		events.Stop()
	}
}

// copyLog copies one container's log, and resumes if a restart of the API server breaks the stream.
func (r *release) copyLog(ctx context.Context, pod *corev1.Pod, container string) {
	for copied := 0; r.copyRest(ctx, pod, container, &copied) != nil; {
		lifecycle.Sleep(ctx, time.Second)
	}
}

// copyRest streams a log, and skips the lines that are already copied. It returns an error only if the stream broke
// off.
func (r *release) copyRest(ctx context.Context, pod *corev1.Pod, container string, copied *int) (broken error) {
	var log io.ReadCloser
	err := wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, time.Minute, true, func(context.Context) (_ bool, err error) {
		log, err = r.core.Pods(pod.Namespace).GetLogs(pod.Name, &corev1.PodLogOptions{Container: container, Follow: true}).Stream(ctx)
		if apierrors.IsNotFound(err) {
			return false, err
		}
		return err == nil, nil // a kubelet can be behind the status that it has written
	})
	if err != nil {
		return nil
	}
	defer log.Close()
	prefix := "line="
	if pod.Labels[kube.InstanceLabel] == "" {
		prefix = ""
	}
	lines := bufio.NewScanner(log)
	for n := 1; lines.Scan(); n++ {
		if n > *copied {
			*copied = n
			_, _ = fmt.Fprintln(r.output, prefix+lines.Text())
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return nil
	}
	return lines.Err()
}

func (r *release) close() error {
	r.stop()
	r.logs.Wait()
	// On purpose, one test removes a permission, and others remove the workers' objects while a controller leads.
	expected := strings.NewReplacer(`level=ERROR msg="permissions are missing`, "", `level=ERROR msg="cannot keep the workers`, "")
	return checkOutput(expected.Replace(r.output.String()))
}

// pods returns the pods of the given roles, except those that are being deleted.
func (r *release) pods(t *testing.T, roles ...string) []corev1.Pod {
	t.Helper()
	var list corev1.PodList
	testenv.Must(t, r.kube.List(context.Background(), &list, client.InNamespace(releaseNamespace)))
	return slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool {
		return pod.DeletionTimestamp != nil || !slices.Contains(roles, pod.Labels["svc"])
	})
}

func adminURL(pod corev1.Pod) string { return "http://" + pod.Status.PodIP + ":9090" }

// metric adds up a series over the controllers and routers.
func (r *release) metric(t *testing.T, series string) float64 {
	t.Helper()
	return r.scrapeAll(t)[series] - r.counted[series]
}

func (r *release) scrapeAll(t *testing.T) map[string]float64 {
	t.Helper()
	sums := map[string]float64{}
	for _, pod := range r.pods(t, controllers, routers) {
		for series, value := range scrape(context.Background(), adminURL(pod), "Authorization", "Bearer "+r.admin.Token) {
			sums[series] += value
		}
	}
	return sums
}

func (r *release) running(t *testing.T) int {
	t.Helper()
	var list corev1.PodList
	testenv.Must(t, r.kube.List(context.Background(), &list, client.HasLabels{kube.InstanceLabel}))
	return len(list.Items) + r.sandboxes(t)
}

func (r *release) podsEver(namespace string) (count int) {
	for _, its := range r.functionPods.Range {
		if its == namespace {
			count++
		}
	}
	return count
}

func (r *release) checkPhase(t *testing.T, namespace string, phase tenant.Phase) error {
	t.Helper()
	for _, pod := range r.pods(t, routers) {
		status, err := admin.Client{URL: adminURL(pod), Token: r.admin.Token}.Get(t.Context(), namespace)
		if err = cmp.Or(err, same("the phase at "+pod.Name, status.Phase, phase)); err != nil {
			return err
		}
	}
	return nil
}

// checkRoute probes each router with a method that the route lacks, so that no function is called.
func (r *release) checkRoute(t *testing.T, host, path string) error {
	t.Helper()
	for _, pod := range r.pods(t, routers) {
		if err := fetch(t.Context(), "TRACE", "http://"+pod.Status.PodIP+":8888"+path, nil, "Host", host).is(405); err != nil {
			return err
		}
	}
	return nil
}

func (r *release) restart(t *testing.T) {
	t.Helper()
	r.replace(t, r.pods(t, controllers, routers))
}

// replace deletes pods, and waits until their replacements are ready.
func (r *release) replace(t *testing.T, pods []corev1.Pod, options ...client.DeleteOption) {
	t.Helper()
	for _, pod := range pods {
		testenv.Must(t, r.kube.Delete(t.Context(), &pod, options...))
	}
	r.awaitReady(t)
}

// awaitReady waits until the release has exactly its seven pods, all ready, and both routers are connected to a leader.
func (r *release) awaitReady(t *testing.T) {
	t.Helper()
	r.counted = nil
	testenv.Eventually(t, func() error {
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second) // a pod that is gone answers nothing
		defer cancel()
		var list corev1.PodList
		if err := r.kube.List(ctx, &list, client.InNamespace(releaseNamespace)); err != nil {
			return err
		}
		for _, pod := range list.Items {
			if pod.DeletionTimestamp != nil || len(pod.Status.ContainerStatuses) == 0 || !pod.Status.ContainerStatuses[0].Ready {
				return fmt.Errorf("%s is not ready; tenon doctor says why", pod.Name)
			}
		}
		return cmp.Or(same("pods", len(list.Items), 7), same("connected routers", r.metric(t, "tenon_router_connected"), 2),
			fetch(ctx, "GET", r.router+"/router-healthz", nil).is(200), fetch(ctx, "GET", r.admin.URL+"/readyz", nil).is(200))
	})
}

// clear waits until earlier tests have left nothing running, and makes the counters start from zero.
func (r *release) clear(t *testing.T) {
	t.Helper()
	r.awaitReady(t)
	for _, kind := range []client.Object{&fissionv1.HTTPTrigger{}, &fissionv1.Function{}, &fissionv1.Package{}, &fissionv1.Environment{}} {
		testenv.Must(t, r.kube.DeleteAllOf(t.Context(), kind, client.InNamespace("default")))
	}
	testenv.Eventually(t, func() error {
		return cmp.Or(same("instances", r.metric(t, "tenon_instances"), 0), same("function pods and sandboxes", r.running(t), 0))
	})
	counted := map[string]float64{}
	for _, pod := range r.pods(t, controllers, routers) {
		for series, value := range scrape(t.Context(), adminURL(pod), "Authorization", "Bearer "+r.admin.Token) {
			if strings.Contains(series, "_total") || strings.Contains(series, "_count") {
				counted[series] += value
			}
		}
	}
	r.counted = counted
}

// instances returns a tenant's function pods that have the labels. labels alternates names and values.
func (ns *testNamespace) instances(labels ...string) []corev1.Pod {
	ns.t.Helper()
	matching := client.MatchingLabels{kube.InstanceLabel: "true"}
	for i := 0; i < len(labels); i += 2 {
		matching[labels[i]] = labels[i+1]
	}
	var list corev1.PodList
	testenv.Must(ns.t, ns.srv.kube.List(ns.t.Context(), &list, client.InNamespace(ns.name), matching))
	return list.Items
}

// pod waits until a function has exactly one pod, and returns it.
func (ns *testNamespace) pod(function string) (pod corev1.Pod) {
	ns.t.Helper()
	testenv.Eventually(ns.t, func() error {
		pods := ns.instances("functionName", function)
		if len(pods) > 0 {
			pod = pods[0]
		}
		return cmp.Or(same("pods of "+function, len(pods), 1), same("it has an address", pod.Status.PodIP != "", true))
	})
	return pod
}

func envImage(t *testing.T) string {
	t.Helper()
	image := os.Getenv("TENON_TEST_ENV_IMAGE")
	if image == "" {
		testenv.Missing(t, "TENON_TEST_ENV_IMAGE, the image of testdata/images/env")
	}
	return image
}

func (r *release) writePlans(t *testing.T, file []byte) (admins []string) {
	t.Helper()
	own := &testNamespace{t, r.server, releaseNamespace}
	own.patch(&corev1.ConfigMap{ObjectMeta: own.meta("tenon-plans")}, `{"data":{"plans.yaml":%s}}`, asJSON(string(file)))
	for _, pod := range r.pods(t, controllers, routers, consoles) {
		admins = append(admins, adminURL(pod))
	}
	return admins
}

func (r *release) controller(t *testing.T) string { return adminURL(r.pods(t, controllers)[0]) }

// ownAddress returns the IP address at which pods can reach the test process.
func (r *release) ownAddress(t *testing.T) string {
	t.Helper()
	route, err := net.Dial("udp", net.JoinHostPort(r.pods(t, routers)[0].Status.HostIP, "9")) // dialling UDP sends nothing
	testenv.Must(t, err)
	defer route.Close()
	return route.LocalAddr().(*net.UDPAddr).IP.String()
}

func leads(ctx context.Context, pod corev1.Pod) bool {
	return scrape(ctx, adminURL(pod))["tenon_controller_leader"] == 1
}

func (r *release) leader(t *testing.T) (leader corev1.Pod) {
	t.Helper()
	testenv.Eventually(t, func() error {
		for _, leader = range r.pods(t, controllers) {
			if leads(t.Context(), leader) {
				return nil
			}
		}
		return fmt.Errorf("no controller leads")
	})
	return leader
}

func (r *release) scaleControllers(t *testing.T, replicas int) {
	t.Helper()
	r.kubectl(t, "scale", "-n", releaseNamespace, "deployment/tenon-controller", fmt.Sprint("--replicas=", replicas))
}

// warm deploys actions.js, and returns the id of its instance.
func (ns *testNamespace) warm(name string, env func(*environmentSpec)) string {
	ns.t.Helper()
	ns.deploy(function{name: name, code: testdata(ns.t, "actions.js"), env: env, spec: func(f *functionSpec) {
		f.RequestsPerPod, f.IdleTimeout = 100, new(900)
	}})
	return ns.get("/"+name).want(ns.t, 200).body
}

// podIdentities returns a description of Tenon's pods, which changes when any of them is restarted or replaced.
func (r *release) podIdentities(t *testing.T) string {
	t.Helper()
	var all strings.Builder
	for _, pod := range r.pods(t, controllers, routers, consoles, storages) {
		fmt.Fprintln(&all, pod.Name, pod.Spec.ServiceAccountName, pod.Status.ContainerStatuses[0].RestartCount)
	}
	return all.String()
}

// neverFailed checks that the tenant's namespace has no Event with the reason Failed.
func (ns *testNamespace) neverFailed() {
	ns.t.Helper()
	omits(ns.t, ns.srv.kubectl(ns.t, "get", "events", "-n", ns.name, "--field-selector", "involvedObject.kind=Namespace"), "Failed")
}
