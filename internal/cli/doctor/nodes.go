package doctor

import (
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
)

// The oldest versions that do for workers. The chart's workers.privilege=auto has the last two as well.
const (
	sandboxKernel = "5.14"
	// userNamespaceKernel can map the IDs of a tmpfs, which a Secret's volume is.
	userNamespaceKernel = "6.3"
	// userNamespaceKubelet has user namespaces with no feature gate to set.
	userNamespaceKubelet = "1.33"
)

// namedNodes is the most nodes that a finding names for one kind of problem.
const namedNodes = 5

// nodeSurvey describes the nodes that a worker may be placed on.
type nodeSurvey struct {
	matching, unfitCount int
	// unfit says why some of them can run no sandbox, and hostUsers why some of the others have no user namespaces.
	unfit, hostUsers []string
}

func (s nodeSurvey) usable() int { return s.matching - s.unfitCount }

func (s nodeSurvey) hasUserNamespaces() bool {
	return s.matching > 0 && len(s.unfit)+len(s.hostUsers) == 0
}

func surveyNodes(nodes []corev1.Node, spec corev1.PodSpec) (survey nodeSurvey) {
	for _, node := range nodes {
		if !mayBePlaced(spec, &node) {
			continue
		}
		survey.matching++
		if why := whyNoSandbox(node.Status); why != "" {
			survey.unfit = append(survey.unfit, node.Name+" "+why)
		} else if why := whyNoUserNamespaces(node.Status); why != "" {
			survey.hostUsers = append(survey.hostUsers, node.Name+" has no user namespaces: "+why)
		}
	}
	survey.unfitCount = len(survey.unfit)
	survey.unfit = shortened(survey.unfit)
	survey.hostUsers = shortened(survey.hostUsers)
	return survey
}

func shortened(lines []string) []string {
	if len(lines) <= namedNodes {
		return lines
	}
	return append(lines[:namedNodes], fmt.Sprintf("and %d more", len(lines)-namedNodes))
}

// mayBePlaced reports whether a node has the labels that a pod asks for, and no taint that keeps the pod off.
func mayBePlaced(spec corev1.PodSpec, node *corev1.Node) bool {
	matches, _ := nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: spec}).Match(node) // false on an error
	keepsOff := func(taint *corev1.Taint) bool { return taint.Effect != corev1.TaintEffectPreferNoSchedule }
	_, tainted := scheduling.FindMatchingUntoleratedTaint(
		klog.Background(), node.Spec.Taints, spec.Tolerations, keepsOff, true)
	return matches && !tainted
}

func whyNoSandbox(status corev1.NodeStatus) string {
	info := status.NodeInfo
	switch {
	case hasOnlyIPv6(status.Addresses):
		return "has only IPv6, and a sandbox has only IPv4"
	case info.Architecture != "amd64" && info.Architecture != "arm64":
		return "is " + info.Architecture + ", and a sandbox needs amd64 or arm64"
	case !atLeast(info.KernelVersion, sandboxKernel):
		return "has Linux " + info.KernelVersion + ", and a sandbox needs " + sandboxKernel
	}
	return ""
}

func hasOnlyIPv6(addresses []corev1.NodeAddress) bool {
	found := false
	for _, address := range addresses {
		ip, _ := netip.ParseAddr(address.Address) // a host name is neither
		if ip.Is4() {
			return false
		}
		found = found || ip.Is6()
	}
	return found
}

func whyNoUserNamespaces(status corev1.NodeStatus) string {
	info := status.NodeInfo
	// The handler without a name is the default one.
	reported := slices.ContainsFunc(status.RuntimeHandlers, func(h corev1.NodeRuntimeHandler) bool {
		return h.Name == "" && h.Features != nil && h.Features.UserNamespaces != nil && *h.Features.UserNamespaces
	})
	switch {
	case !atLeast(info.KernelVersion, userNamespaceKernel):
		return "Linux " + info.KernelVersion + " is older than " + userNamespaceKernel
	case !atLeast(info.KubeletVersion, userNamespaceKubelet):
		return "the kubelet " + info.KubeletVersion + " is older than " + userNamespaceKubelet
	case !reported:
		return "its runtime, " + info.ContainerRuntimeVersion + ", does not report them"
	}
	return ""
}

func atLeast(have, want string) bool {
	parsed, err := version.ParseGeneric(have)
	return err == nil && parsed.AtLeast(version.MustParseGeneric(want))
}
