package console

import (
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/console/api"
	"github.com/tenon-faas/tenon/internal/console/deploy"
)

func (s *Server) summarize(r *request, f *deploy.Function) api.Summary {
	current := f.CurrentRevision()
	out := api.Summary{
		Name:            f.Name,
		Namespace:       f.Namespace,
		Language:        string(f.Language()),
		Environment:     f.Spec.Environment.Name,
		Package:         current.Package,
		Revision:        current.Number,
		Entrypoint:      current.Entrypoint,
		Timeout:         int(f.Spec.CallTimeout().Seconds()),
		SourceType:      sourceType(current.Filename),
		ArchiveFilename: current.Filename,
		Methods:         []string{},
		Public:          !f.Settings.Private(f.Function),
		PublicAsync:     f.Settings.StoresPublicCalls(f.Function),
		Env:             map[string]string{},
		Secrets:         []string{},
		CreatedAt:       f.CreationTimestamp.UTC(),
		UpdatedAt:       f.UpdatedAt().UTC(),
		ExpiresAt:       orNull(f.ExpiresAt()),
	}
	out.State, out.Message = stateOf(f)
	out.AppURL = s.appURL(r.tenant, f.Name)
	if f.Trigger != nil {
		spec := &f.Trigger.Spec
		out.Route = deploy.RouteOf(spec)
		out.Methods = append(out.Methods, spec.Methods...)
		if spec.Method != "" {
			out.Methods = spec.AllMethods()
		}
		out.URL = s.routerURL(r.tenant) + strings.TrimSuffix(out.Route, "*")
	}
	if f.Settings != nil {
		out.Memory = f.Settings.Spec.Memory
		for _, v := range f.Settings.For(f.Package).Spec.Variables {
			if v.SecretKeyRef == nil {
				out.Env[v.Name] = v.Value
			} else if v.SecretKeyRef.Name == deploy.SecretName {
				out.Secrets = append(out.Secrets, v.SecretKeyRef.Key)
			}
		}
	}
	return out
}

func stateOf(f *deploy.Function) (state, message string) {
	switch buildStatus(f.Package) {
	case fissionv1.BuildPending, fissionv1.BuildRunning:
		return api.StateBuilding, ""
	case fissionv1.BuildFailed:
		return api.StateBuildFailed, "The build failed; its log says why."
	}
	if f.HasPendingSettings() {
		return api.StateBuilding, ""
	}
	if c := notReady(f.Status.Conditions, f.Generation); c != nil && c.Reason != "Building" {
		return api.StateFailed, c.Message
	}
	return api.StateReady, ""
}

// notReady returns an object's Ready condition if that is false and is about the present generation, or else nil.
func notReady(conditions []metav1.Condition, generation int64) *metav1.Condition {
	c := meta.FindStatusCondition(conditions, fissionv1.ConditionReady)
	if c == nil || c.ObservedGeneration != generation || c.Status != metav1.ConditionFalse {
		return nil
	}
	return c
}

// buildStatus returns the state of a Package's build. pkg may be nil.
func buildStatus(pkg *fissionv1.Package) string {
	if pkg == nil || pkg.Spec.Source.Digest() == "" {
		return fissionv1.BuildNone
	}
	return pkg.BuildState()
}

func sourceType(filename string) string {
	if filename == "" {
		return "code"
	}
	return "archive"
}

func orNull(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	return new(t.UTC())
}
