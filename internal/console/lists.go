package console

import (
	"net/http"
	"reflect"
	"strings"

	"github.com/tenon-faas/tenon/internal/console/api"

	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/build/lint"
)

func (s *Server) addLists() {
	for _, empty := range []client.ObjectList{
		&fissionv1.FunctionList{}, &fissionv1.EnvironmentList{}, &fissionv1.PackageList{}, &fissionv1.HTTPTriggerList{}, &fissionv1.TimeTriggerList{},
	} {
		kind := strings.TrimSuffix(reflect.TypeOf(empty).Elem().Name(), "List")
		op := operation{
			id: "list" + kind + "s", method: http.MethodGet, path: "/" + strings.ToLower(kind) + "s", needs: needRead,
			summary: "List the " + kind + " objects",
		}
		if kind == "Package" {
			op.memory = bulkMemory
		}
		s.describe(op, nil, map[string]any{jsonType: &[]api.Object{}})
		s.mount(op.method, op.path, s.serve(op, func(r *request) error { return s.list(r, empty) }))
	}
	add(s, operation{id: "getOverview", method: http.MethodGet, path: "/overview", needs: needRead, memory: bulkMemory, summary: "Get every function's route and state, and every schedule"}, s.overview)
	addCustom(s, operation{id: "lintArchive", method: http.MethodPost, path: "/ai/lint-archive", needs: needDeploy, changesNothing: true, summary: "Check the syntax of a zip's files, and run none of them"},
		map[string]any{formType: &LintForm{}}, s.lint)
}

// list sends the objects as it reads them, so it holds one page however many there are.
func (s *Server) list(r *request, empty client.ObjectList) error {
	r.limitWork()
	var w *jsonWriter
	begin := func() {
		if w == nil {
			_ = r.reserveWithin(r.op.workingMemory(), 0) // the same, but from now on the client sets the pace
			r.begin(jsonType)
			w = newJSONWriter(r.w)
			w.literal("[")
		}
	}
	err := s.Functions.Each(r.ctx, r.tenant, empty, func(obj client.Object) error {
		begin()
		w.item(rawOf(obj).Value)
		return w.err
	})
	if err != nil && w != nil {
		panic(http.ErrAbortHandler) // the status has been sent, and a part must not pass for the whole
	}
	if err != nil {
		return err
	}
	begin()
	w.literal("]")
	_ = w.end() // only the caller can be at fault
	return nil
}

// rawOf returns one of Fission's objects as kubectl shows it.
func rawOf(obj client.Object) api.Object {
	obj.SetManagedFields(nil)
	obj.GetObjectKind().SetGroupVersionKind(fissionv1.GroupVersion.WithKind(reflect.TypeOf(obj).Elem().Name()))
	return api.Object{Value: obj}
}

func (s *Server) overview(r *request, _ *none) (api.Overview, error) {
	out := api.Overview{Functions: []api.Summary{}, Schedules: []api.Schedule{}}
	functions, triggers, err := s.Functions.All(r.ctx, r.tenant)
	for _, f := range functions {
		out.Functions = append(out.Functions, s.summarize(r, f))
	}
	for i := range triggers {
		schedule, _ := r.scheduleOf(&triggers[i], nil)
		out.Schedules = append(out.Schedules, schedule)
	}
	return out, err
}

// LintForm describes what the linter takes.
type LintForm struct {
	Archive    file   `json:"archive"`
	Entrypoint string `json:"entrypoint,omitempty" doc:"As module.function. It adds a row that says whether both exist"`
	Language   string `json:"language,omitempty" enum:"python,nodejs,go,php,ruby" doc:"The zip must have a file of it"`
}

func (s *Server) lint(r *request) (lint.Report, error) {
	f, err := r.readForm()
	if err == nil {
		_, err = s.Functions.Inspect(r.tenant, f.code.Archive)
	}
	if err != nil {
		return lint.Report{}, err
	}
	if err := r.reserve(changeMemory); err != nil { // the index is gone, and the linter may take long
		return lint.Report{}, err
	}
	report, err := s.Linter.Check(r.ctx, lint.Request{Namespace: r.tenant.Name, Language: f.Get("language"), Entrypoint: f.Get("entrypoint")}, f.code.Archive)
	if err != nil && explain(err).Status == http.StatusServiceUnavailable {
		err = apierror.Unavailable("the linter", err)
	}
	return report, err
}
