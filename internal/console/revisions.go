package console

import (
	"net/http"
	"slices"
	"strconv"

	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/console/api"
)

func (s *Server) addRevisions() {
	addJSON(s, operation{
		id: "listRevisions", method: http.MethodGet, path: functionPath + "/revisions", needs: needRead,
		summary: "List the kept revisions, the newest first",
	}, s.listRevisions)
	addJSON(s, operation{
		id: "getRevision", method: http.MethodGet, path: functionPath + "/revisions/{revision}", needs: needRead,
		memory:  codeMemory,
		summary: "Get a revision, with its code",
	}, s.getRevision)
	addJSON(s, operation{
		id: "rollback", method: http.MethodPost, path: functionPath + "/rollback", needs: needDeploy,
		summary: "Make an earlier revision's code the next revision",
	}, s.rollback)
}

func revisionOf(r tenonv1.Revision) api.Revision {
	return api.Revision{
		Revision: r.Number, Current: len(r.Blobs()) == 0, CreatedAt: r.CreatedAt.UTC(), Entrypoint: r.Entrypoint,
		SourceType: sourceType(r.Filename), ArchiveFilename: r.Filename,
		BuildFailed: r.BuildFailed,
	}
}

func (s *Server) listRevisions(r *request, _ *none) (all []api.Revision, err error) {
	f, err := s.Functions.Get(r.ctx, r.tenant, r.name())
	if err != nil {
		return nil, err
	}
	for _, revision := range slices.Backward(f.History()) {
		all = append(all, revisionOf(revision))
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
	revision, code, err := s.Functions.Revision(r.ctx, f, number)
	out := revisionOf(revision)
	out.Code = code
	return out, err
}

func (s *Server) rollback(r *request, in *api.Rollback) (api.Updated, error) {
	return r.updated(s.Functions.Rollback(r.ctx, r.tenant, r.name(), in.Revision))
}
