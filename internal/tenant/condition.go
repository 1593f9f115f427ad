package tenant

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ConditionType is the Namespace condition whose reason is the tenant's phase.
const ConditionType corev1.NamespaceConditionType = "tenon.dev/Ready"

// CapCondition is the Namespace condition that is true, and says why, while the tenant is over a monthly cap.
const CapCondition corev1.NamespaceConditionType = "tenon.dev/MonthlyCapReached"

func capReached(ns *corev1.Namespace) string {
	for _, c := range ns.Status.Conditions {
		if c.Type == CapCondition && c.Status == corev1.ConditionTrue {
			return c.Message
		}
	}
	return ""
}

// sincePattern finds Tenant.Since at the end of the condition's message, where a namespace that is served has it. The
// condition's own time counts whole seconds, which is too coarse to tell two labellings apart.
var sincePattern = regexp.MustCompile(`Tenant since (\S+)\.$`)

// retrying comes after the problems in the message of a tenant that has failed.
const retrying = ". Tenon keeps retrying."

// condition returns the Namespace condition that publishes s. serving is false once the tenant's removal has begun.
func condition(s Status, serving bool) corev1.NamespaceCondition {
	c := corev1.NamespaceCondition{
		Type: ConditionType, Status: corev1.ConditionFalse, LastTransitionTime: metav1.NewTime(s.ChangedAt),
		Reason: strings.ToUpper(string(s.Phase[:1])) + string(s.Phase[1:]),
	}
	switch {
	case s.Phase == Active:
		c.Status = corev1.ConditionTrue
		c.Message = fmt.Sprintf("Serving, on the plan %s.", s.Plan)
	case s.Phase == Suspended:
		c.Message = fmt.Sprintf(
			"Running nothing, on the plan %s. All that it has is kept; taking the label %s off resumes it.",
			s.Plan, SuspendedLabel)
	case s.Phase == Failed:
		c.Message = strings.Join(strings.Fields(strings.Join(s.Problems(), "; ")), " ") + retrying
	case s.Phase == Removed && serving:
		c.Message = fmt.Sprintf("The label is gone. Still serving, because the removal strategy is %s.", TrackOnly)
	case s.Phase == Removed:
		c.Message = fmt.Sprintf("No longer a tenant. Its objects are kept; the label %s=true brings them back.", Label)
	default:
		c.Message = "Waiting for its parts."
	}
	if serving {
		c.Message += " Tenant since " + s.Since.Format(time.RFC3339Nano) + "."
	}
	return c
}

func findCondition(ns *corev1.Namespace) (corev1.NamespaceCondition, bool) {
	for _, c := range ns.Status.Conditions {
		if c.Type == ConditionType {
			return c, true
		}
	}
	return corev1.NamespaceCondition{}, false
}

// PhaseOf returns the phase published on ns, or "" if it never was a tenant.
func PhaseOf(ns *corev1.Namespace) Phase {
	c, _ := findCondition(ns)
	return Phase(strings.ToLower(c.Reason))
}

// SinceOf returns the Tenant.Since that is published on ns, or the zero time if ns is not being served.
func SinceOf(ns *corev1.Namespace) time.Time {
	c, _ := findCondition(ns)
	since, _ := servedSince(c)
	return since
}

// servedSince returns the Tenant.Since in a condition, and whether the namespace is being served.
func servedSince(c corev1.NamespaceCondition) (time.Time, bool) {
	match := sincePattern.FindStringSubmatch(c.Message)
	if match == nil {
		return time.Time{}, false
	}
	since, err := time.Parse(time.RFC3339Nano, match[1])
	return since, err == nil
}
