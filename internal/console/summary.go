package console

import (
	"strings"
	"time"

	"github.com/tenon-faas/tenon/internal/console/api"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/console/deploy"
)

func (s *Server) summarize(r *request, f *deploy.Function) api.Summary {
	current := f.CurrentRevision()
	out := api.Summary{
		Name: f.Name, Namespace: f.Namespace, Language: string(f.Language()), Environment: f.Spec.Environment.Name,
		Package: current.Package, Revision: current.Number, Entrypoint: current.Entrypoint, Timeout: int(f.Spec.CallTimeout().Seconds()),
		SourceType: sourceType(current.Filename), ArchiveFilename: current.Filename,
		Methods: []string{}, Public: !f.Settings.Private(f.Function), Env: map[string]string{}, Secrets: []string{},
		CreatedAt: f.CreationTimestamp.UTC(), UpdatedAt: f.UpdatedAt().UTC(), ExpiresAt: orNull(f.ExpiresAt()),
	}
	out.PublicAsync = f.Settings.StoresPublicCalls(f.Function)
	out.State, out.Message = stateOf(f)
	out.AppURL = s.appURL(r.tenant, f.Name)
	if f.Trigger != nil {
		spec := &f.Trigger.Spec
		if out.Route, out.Methods = deploy.RouteOf(spec), append(out.Methods, spec.Methods...); spec.Method != "" {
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
		return "building", ""
	case fissionv1.BuildFailed:
		return "build-failed", "The build failed; its log says why."
	}
	if f.HasPendingSettings() { // for the settings that came with the code
		return "building", ""
	}
	c := meta.FindStatusCondition(f.Status.Conditions, fissionv1.ConditionReady)
	if c != nil && c.ObservedGeneration == f.Generation && c.Status == metav1.ConditionFalse && c.Reason != "Building" {
		return "failed", c.Message
	}
	return "ready", ""
}

// buildStatus takes a Package that may be nil.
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
