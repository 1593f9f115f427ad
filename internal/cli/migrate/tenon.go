package migrate

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
	"github.com/tenon-faas/tenon/internal/executor/pod"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

// tenonInstall describes how Tenon is set up, or would be by the chart's defaults.
type tenonInstall struct {
	// namespace is blank if Tenon is not installed.
	namespace string
	roles     map[rbac.Role]*appsv1.Deployment

	plans                       *tenant.Plans
	listed                      []string
	domain, memory              string
	acceptEnabled, login, kafka bool
	pods                        pod.Config
}

func (m *migration) readTenon(ctx context.Context) (err error) {
	t := &m.tenon
	t.roles = map[rbac.Role]*appsv1.Deployment{}
	for _, role := range rbac.Roles() {
		if t.roles[role], err = m.cluster.Role(ctx, role); err != nil {
			return err
		}
	}
	controller := t.roles[rbac.Controller]
	if controller != nil {
		t.namespace = controller.Namespace
	}
	if t.listed, err = tenant.ParseListed(envVariable(controller, tenant.NamespacesVariable)); err != nil {
		return err
	}
	t.domain = cmp.Or(m.domain, flagOf(controller, "domain"), "localhost")
	t.memory = cmp.Or(flagOf(controller, "instance-memory"), "256Mi")
	t.acceptEnabled = flagOf(controller, "accept-enabled-label") == "true"
	t.kafka = flagOf(controller, "kafka-brokers") != ""
	t.login = flagOf(t.roles[rbac.Router], "auth-login") == "true"
	t.pods.ForFissionImages = flagOf(controller, "builtin-for-fission-images") == "true"
	return m.readPlans(ctx, controller)
}

// flagOf returns the value that a role's Deployment passes for a flag, or "". role may be nil.
func flagOf(role *appsv1.Deployment, name string) (value string) {
	if role != nil {
		for _, arg := range role.Spec.Template.Spec.Containers[0].Args {
			if rest, ok := strings.CutPrefix(arg, "--"+name+"="); ok {
				value = rest
			}
		}
	}
	return value
}

func (m *migration) readPlans(ctx context.Context, controller *appsv1.Deployment) error {
	builtin := plan.Builtin(0)
	err := builtin.ReadVariables(func(name string) string {
		value, _ := envVariable(controller, name)
		return value
	})
	if err != nil {
		return err
	}
	m.tenon.plans = tenant.NewPlans(builtin)
	var file []byte
	switch {
	case m.plansFile != "":
		file, err = plan.ReadFile(m.plansFile)
	case controller != nil:
		var plans corev1.ConfigMap
		err = m.cluster.Get(ctx, client.ObjectKey{Namespace: controller.Namespace, Name: rbac.PlansConfig}, &plans)
		file = []byte(plans.Data["plans.yaml"])
	default:
		return nil
	}
	if err == nil {
		err = m.tenon.plans.Load(file)
	}
	if err != nil {
		return fmt.Errorf("read the plans in %s: %w", cmp.Or(m.plansFile, "the ConfigMap "+rbac.PlansConfig), err)
	}
	return nil
}

func (t *tenonInstall) reserves(namespace string) bool {
	return strings.HasPrefix(namespace, "kube-") || namespace == t.namespace
}

func (t *tenonInstall) serves(ns *corev1.Namespace) bool {
	labelled := ns.Labels[tenant.Label] == "true" || t.acceptEnabled && ns.Labels[tenant.EnabledLabel] == "true"
	return !t.reserves(ns.Name) && (labelled || slices.Contains(t.listed, ns.Name))
}

func (m *migration) checkTenon() {
	t := &m.tenon
	add := m.findings.add
	switch controller := t.roles[rbac.Controller]; {
	case controller == nil:
		add(note, "tenon", "",
			"Tenon is not installed, so this report goes by the chart's defaults, --plans-config and --domain.",
			"Install it in a namespace of its own, and idle: helm install tenon charts/tenon -n tenon "+
				"--create-namespace --take-ownership --force-conflicts --set controller.replicas=0")
	case t.namespace == m.fission.namespace:
		add(fails, "tenon", "", "Tenon is in Fission's namespace. Both have Services named router and storagesvc, "+
			"which uninstalling Fission deletes.", "Install Tenon in a namespace of its own.")
	case replicas(controller) > 0 && len(m.fission.running) > 0:
		add(warning, "tenon", "", "Tenon's controller runs beside Fission's, so timers fire twice.",
			fmt.Sprintf("Until Fission is stopped: kubectl scale -n %s --replicas=0 deployment %s",
				t.namespace, controller.Name))
	}
	for _, role := range rbac.Roles() {
		if d := t.roles[role]; d != nil && strings.HasPrefix(d.Spec.Template.Spec.ServiceAccountName, "fission-") {
			add(fails, "accounts", "Deployment/"+d.Name,
				"It runs as Fission's account "+d.Spec.Template.Spec.ServiceAccountName+
					", with all the rights that are left on that.",
				"Apply Tenon's chart again, which gives it the account "+role.Account()+".")
		}
	}
}
