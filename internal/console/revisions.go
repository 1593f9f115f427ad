package console

import (
	"net/http"
	"slices"
	"strconv"
	"time"

	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
)

func (s *Server) addRevisions() {
	add(s, operation{id: "listRevisions", method: http.MethodGet, path: functionPath + "/revisions", needs: needRead, summary: "List the kept revisions, the newest first"}, s.listRevisions)
	add(s, operation{id: "getRevision", method: http.MethodGet, path: functionPath + "/revisions/{revision}", needs: needRead, memory: codeMemory, summary: "Get a revision, with its code"}, s.getRevision)
	add(s, operation{id: "rollback", method: http.MethodPost, path: functionPath + "/rollback", needs: needDeploy, summary: "Make an earlier revision's code the next revision"}, s.rollback)
}

// Revision is one version of a function's code.
type Revision struct {
	Revision        int       `json:"revision"`
	Current         bool      `json:"current"`
	CreatedAt       time.Time `json:"created_at"`
	Entrypoint      string    `json:"entrypoint"`
	SourceType      string    `json:"source_type" enum:"code,archive"`
	ArchiveFilename string    `json:"archive_filename"`
	BuildFailed     bool      `json:"build_failed"`
	RollbackOf      int       `json:"rollback_of,omitempty" doc:"The revision that it repeats"`
	Code            string    `json:"code,omitempty" doc:"Not in a list, and not for a zip"`
}

func (r Revision) size() int64 { return int64(len(r.Code)) }

func (r Revision) encode(w *jsonWriter) {
	code := r.Code
	r.Code = ""
	w.head(r)
	if code != "" {
		w.field("code")
		writeText(w, code)
	}
	w.literal("}")
}

func revisionOf(r tenonv1.Revision) Revision {
	return Revision{
		Revision: r.Number, Current: len(r.Blobs()) == 0, CreatedAt: r.CreatedAt.UTC(), Entrypoint: r.Entrypoint,
		SourceType: sourceType(r.Filename), ArchiveFilename: r.Filename, BuildFailed: r.BuildFailed, RollbackOf: r.RollbackOf,
	}
}

func (s *Server) listRevisions(r *request, _ *none) (all []Revision, err error) {
	f, err := s.Functions.Get(r.ctx, r.tenant, r.name())
	if err != nil {
		return nil, err
	}
	for _, revision := range slices.Backward(f.History()) {
		all = append(all, revisionOf(revision))
	}
	return all, nil
}

func (s *Server) getRevision(r *request, _ *none) (Revision, error) {
	f, err := s.Functions.Get(r.ctx, r.tenant, r.name())
	if err != nil {
		return Revision{}, err
	}
	number, err := strconv.Atoi(r.PathValue("revision"))
	if err != nil {
		return Revision{}, apierror.NotFound("revision", r.PathValue("revision"))
	}
	revision, code, err := s.Functions.Revision(r.ctx, f, number)
	out := revisionOf(revision)
	out.Code = code
	return out, err
}

// Rollback names the revision to go back to.
type Rollback struct {
	Revision int `json:"revision,omitempty" doc:"By default the last earlier one that did not fail to build"`
}

func (s *Server) rollback(r *request, in *Rollback) (Updated, error) {
	return r.updated(s.Functions.Rollback(r.ctx, r.tenant, r.name(), in.Revision))
}
