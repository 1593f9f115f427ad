package migrate

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/cli/connect"
	"github.com/tenon-faas/tenon/internal/store/blobs"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// The components of Fission that the migration treats specially.
const (
	executor   = "executor"
	timer      = "timer"
	storagesvc = "storagesvc"
	router     = "router"
	webhook    = "webhook"
	builders   = "buildermgr"
	kafka      = "mqtrigger"
)

// fissionInstall describes the cluster's installation of Fission. Its namespace is blank if there is none.
type fissionInstall struct {
	namespace  string
	components map[string]*appsv1.Deployment
	// running are the components that still act on Fission's objects, in whichever namespace they run.
	running []*appsv1.Deployment
	// blockers are the executors and timers among running. --apply refuses while there is one.
	blockers []*appsv1.Deployment
}

// componentOf returns which component of Fission a Deployment runs, or "" if it is not Fission's. All components are
// one program, and a flag picks the component. Where no such flag is found, the chart's label and the name decide.
func componentOf(d *appsv1.Deployment) string {
	flags := map[string]string{
		"--executorPort": executor, "--timer": timer, "--storageServicePort": storagesvc, "--routerPort": router,
		"--webhookPort": webhook, "--builderMgr": builders, "--mqt": kafka, "--mqt_keda": "mqtrigger-keda",
		"--kubewatcher": "kubewatcher", "--canaryConfig": "canaryconfig",
	}
	ours := strings.HasPrefix(d.Labels["chart"], "fission-")
	for _, c := range d.Spec.Template.Spec.Containers {
		words := slices.Concat(c.Command, c.Args)
		if !strings.Contains(c.Image+strings.Join(words, " "), "fission-bundle") {
			continue
		}
		ours = true
		for _, word := range words {
			if flag, _, _ := strings.Cut(word, "="); flags[flag] != "" {
				return flags[flag]
			}
		}
	}
	if ours && slices.Contains(slices.Collect(maps.Values(flags)), d.Name) {
		return d.Name
	}
	return ""
}

func (m *migration) readFission(ctx context.Context) error {
	all, err := connect.All[*appsv1.Deployment](ctx, m.cluster, &appsv1.DeploymentList{})
	if err != nil {
		return fmt.Errorf("cannot look for Fission at %s; check --kubeconfig and --context: %w", m.cluster.Host, err)
	}
	f := &m.fission
	f.components = map[string]*appsv1.Deployment{}
	f.namespace = m.fissionNamespace
	for _, d := range all {
		component := componentOf(d)
		switch {
		case component == "":
			continue
		case f.namespace == "", f.namespace == d.Namespace:
			f.namespace = d.Namespace
			f.components[component] = d
		case m.fissionNamespace == "":
			return fmt.Errorf("the namespaces %s and %s both hold parts of Fission; "+
				"name the installation's with --fission-namespace", f.namespace, d.Namespace)
		}
		if component == storagesvc || component == router || component == webhook {
			continue
		}
		pods, err := m.cluster.Pods(ctx, d)
		if err != nil {
			return err
		}
		if len(pods) > 0 || replicas(d) > 0 {
			f.running = append(f.running, d)
			if component == executor || component == timer {
				f.blockers = append(f.blockers, d)
			}
		}
	}
	if m.fissionNamespace != "" && len(f.components) == 0 {
		return fmt.Errorf("the namespace %s holds no part of Fission; "+
			"leave out --fission-namespace to have it looked for", m.fissionNamespace)
	}
	if f.namespace == "" {
		return nil
	}
	// Fission's router may be a DaemonSet. Only its pod template matters here, so it is recorded as a Deployment.
	return connect.Each(ctx, m.cluster, &appsv1.DaemonSetList{}, func(set *appsv1.DaemonSet) {
		d := &appsv1.Deployment{ObjectMeta: set.ObjectMeta, Spec: appsv1.DeploymentSpec{Template: set.Spec.Template}}
		if componentOf(d) == router {
			f.components[router] = d
		}
	}, client.InNamespace(f.namespace))
}

func replicas(d *appsv1.Deployment) int32 {
	if d.Spec.Replicas == nil {
		return 1
	}
	return *d.Spec.Replicas
}

// envVariable looks up an environment variable in a Deployment's containers. d may be nil.
func envVariable(d *appsv1.Deployment, name string) (value string, set bool) {
	if d != nil {
		for _, c := range d.Spec.Template.Spec.Containers {
			if i := slices.IndexFunc(c.Env, func(v corev1.EnvVar) bool { return v.Name == name }); i >= 0 {
				return c.Env[i].Value, true
			}
		}
	}
	return "", false
}

// listed returns the namespaces that Fission is set to serve, or nil if that is not known.
func (f *fissionInstall) listed() []string {
	for _, component := range []string{executor, router} {
		if value, set := envVariable(f.components[component], tenant.NamespacesVariable); set {
			return strings.Fields(strings.ReplaceAll(value, ",", " "))
		}
	}
	return nil
}

func (f *fissionInstall) stillRunning() string {
	var names []string
	for _, d := range f.blockers {
		names = append(names, d.Namespace+"/"+d.Name)
	}
	return "Fission still runs " + strings.Join(names, " and ") + ", which would act on the same objects as Tenon"
}

func (f *fissionInstall) stopCommands(separator string) string {
	names := map[string][]string{}
	for _, d := range f.running {
		names[d.Namespace] = append(names[d.Namespace], d.Name)
	}
	var commands []string
	for _, namespace := range slices.Sorted(maps.Keys(names)) {
		commands = append(commands,
			fmt.Sprintf("kubectl scale -n %s --replicas=0 deployment %s",
				namespace, strings.Join(names[namespace], " ")))
	}
	return strings.Join(commands, separator)
}

func (m *migration) fissionStorage(ctx context.Context) (blobs.Remote, error) {
	switch d := m.fission.components[storagesvc]; {
	case m.fissionStorageURL != "":
		return blobs.Remote{URL: m.fissionStorageURL}, nil
	case d == nil:
		return blobs.Remote{}, fmt.Errorf(
			"%s has no storage service of Fission's; install it on its volume or bucket, "+
				"or pass --fission-storage-url", m.cluster.Host)
	default:
		return m.cluster.Forward(ctx, d)
	}
}

// checkInstallations reports on Fission's own settings, on what uninstalling it would delete, and on Tenon's install.
func (m *migration) checkInstallations() {
	f := &m.fission
	add := m.findings.add
	if len(f.blockers) > 0 {
		add(note, "fission", "", "--apply will refuse while "+f.stillRunning()+".",
			"When you are ready for the outage: "+f.stopCommands("; "))
	} else if len(f.running) > 0 {
		add(warning, "fission", "",
			"Parts of Fission still act on the objects, so builds, watches or messages would run twice.",
			f.stopCommands("; "))
	}
	if _, set := envVariable(f.components[router], "AUTH_USERNAME"); set && !m.tenon.login {
		add(fails, "fission", "", "Fission's router asks for a login, and Tenon's would serve every route to anyone.",
			"Install Tenon with authentication.enabled and authentication.existingSecret.")
	}
	if brokers, set := envVariable(f.components[kafka], "MESSAGE_QUEUE_URL"); set && !m.tenon.kafka {
		add(warning, "fission", "", "Fission reads Kafka at "+brokers+", and Tenon has no brokers of its own.",
			"Install Tenon with the same kafka.brokers.")
	}
	if value, _ := envVariable(f.components[executor], "ENABLE_ISTIO"); value == "true" {
		add(warning, "fission", "",
			"Fission runs functions in Istio's mesh. Tenon calls pods by their address, over its own mutual TLS.",
			"Turn sidecar injection off in the tenants' namespaces.")
	}
	for _, name := range []string{"FISSION_FUNCTION_NAMESPACE", "FISSION_BUILDER_NAMESPACE"} {
		if value, _ := envVariable(f.components[executor], name); value != "" && value != corev1.NamespaceDefault {
			add(warning, "fission", "", fmt.Sprintf("Pods of the namespace default run in %s, "+
				"which uninstalling Fission's chart may delete. Tenon runs them in default.", value),
				"Move the pull Secrets and volumes that they use.")
		}
	}
	for _, component := range slices.Sorted(maps.Keys(f.components)) {
		for _, volume := range f.components[component].Spec.Template.Spec.Volumes {
			m.checkVolume(component, volume)
		}
	}
	m.checkTenon()
}

func (m *migration) checkVolume(component string, v corev1.Volume) {
	_, inS3 := envVariable(m.fission.components[storagesvc], "STORAGE_S3_BUCKET_NAME")
	switch {
	case v.ConfigMap != nil && strings.HasSuffix(v.ConfigMap.Name, "-podspec-patch"):
		m.findings.add(warning, "fission", "ConfigMap/"+v.ConfigMap.Name,
			"Fission adds this podspec to every pod, and Tenon does not.",
			"Put what is needed of it in the Environments.")
	case component != storagesvc || inS3:
	case v.PersistentVolumeClaim != nil:
		// Helm ignores a resource-policy that is only on the live claim, so the volume itself must be kept.
		claim := v.PersistentVolumeClaim.ClaimName
		m.findings.add(note, "fission", "PersistentVolumeClaim/"+claim,
			"It holds the archives, and uninstalling Fission's chart deletes it if the chart made it.",
			fmt.Sprintf(`To keep its volume: kubectl patch pv `+
				`$(kubectl get -n %s pvc %s -o jsonpath={.spec.volumeName}) `+
				`-p '{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}'`, m.fission.namespace, claim))
	case v.EmptyDir != nil && v.Name == "fission-storage":
		m.findings.add(warning, "fission", "Deployment/"+storagesvc,
			"It keeps the archives in its pod, and loses them if that stops.",
			"Copy them first: tenon migrate --apply --archives-only")
	}
}

// serves reports whether Fission serves a namespace. It assumes so if Fission's list of namespaces is not known.
func (f *fissionInstall) serves(namespace string) bool {
	listed := f.listed()
	return listed == nil || slices.Contains(listed, namespace)
}
