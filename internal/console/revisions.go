package console

import (
	"net/http"
	"slices"
	"strconv"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/call/route"
	"github.com/tenon-faas/tenon/internal/console/api"
	"github.com/tenon-faas/tenon/internal/console/deploy"
)

func (s *Server) addRevisions() {
	addJSON(s, operation{
		id: "listRevisions", method: http.MethodGet, path: functionPath + "/revisions", needs: needRead,
		memory:  listMemory,
		summary: "List the kept revisions, the newest first",
	}, s.listRevisions)
	addJSON(s, operation{
		id: "getRevision", method: http.MethodGet, path: functionPath + "/revisions/{revision}", needs: needRead,
		memory:  codeMemory,
		summary: "Get a revision, with its code",
	}, s.getRevision)
	addJSON(s, operation{
		id: "rollback", method: http.MethodPost, path: functionPath + "/rollback", needs: needDeploy,
		summary: "Point production, or a stage, at an earlier revision",
	}, s.rollback)
}

func (s *Server) revisionOf(r *request, f *deploy.Function, v *fissionv1.FunctionVersion) api.Revision {
	definition := f.DefinitionOf(v)
	out := api.Revision{
		Revision:    int(v.Spec.Sequence),
		Current:     int(v.Spec.Sequence) == f.CurrentRevision(),
		Stages:      f.StagesOf(v),
		AppURL:      s.originOf(r.tenant, route.VersionLabel(f.Namespace, v.Name)),
		CreatedAt:   v.Spec.PublishedAt.UTC(),
		Entrypoint:  definition.Spec.Package.FunctionName,
		Timeout:     int(definition.Spec.CallTimeout().Seconds()),
		Memory:      definition.Settings.Memory,
		BuildFailed: deploy.Unbuilt(v),
		Failure:     deploy.FailureOf(v),
	}
	out.Env, out.Secrets, out.SecretEnv = deploy.Variables(definition.Settings.Variables)
	out.ArchiveFilename, out.CodeDigest = f.CodeOf(v)
	out.SourceType = sourceType(out.ArchiveFilename)
	return out
}

func (s *Server) listRevisions(r *request, _ *none) ([]api.Revision, error) {
	f, err := s.Functions.Get(r.ctx, r.tenant, r.name())
	if err != nil {
		return nil, err
	}
	all := []api.Revision{}
	for _, v := range slices.Backward(f.Versions) {
		all = append(all, s.revisionOf(r, f, v))
	}
	return all, nil
}

func (s *Server) getRevision(r *request, _ *none) (api.Revision, error) {
	f, err := s.Functions.Get(r.ctx, r.tenant, r.name())
	if err != nil {
		return api.Revision{}, err
	}
	number, err := strconv.Atoi(r.PathValue("revision"))
	if err != nil {
		return api.Revision{}, apierror.NotFound("revision", r.PathValue("revision"))
	}
	v, err := f.Revision(number)
	if err != nil {
		return api.Revision{}, err
	}
	out := s.revisionOf(r, f, v)
	out.Code, err = s.Functions.Code(r.ctx, f, number)
	return out, err
}

func (s *Server) rollback(r *request, in *api.Rollback) (api.Updated, error) {
	terms := deploy.Terms{Stage: in.Stage, NoCheck: in.NoCheck}
	return r.updated(s.Functions.Rollback(r.ctx, r.tenant, r.name(), in.Revision, terms))
}
