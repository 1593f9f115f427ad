package console

import (
	"net/http"
	"reflect"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/console/api"
)

func (s *Server) addLists() {
	for _, empty := range []client.ObjectList{
		&fissionv1.FunctionList{}, &fissionv1.EnvironmentList{}, &fissionv1.PackageList{},
		&fissionv1.HTTPTriggerList{}, &fissionv1.TimeTriggerList{},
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
	addJSON(s, operation{
		id: "getOverview", method: http.MethodGet, path: "/overview", needs: needRead, memory: bulkMemory,
		summary: "Get every function's route and state, and every schedule",
	}, s.overview)
}

// list sends the objects as it reads them, so it holds one page in memory however many there are.
func (s *Server) list(r *request, empty client.ObjectList) error {
	r.startWorkTimeout()
	var w *jsonWriter
	begin := func() {
		if w == nil {
			// The size stays, but the reservation is no longer marked busy: from here on the client sets the pace.
			_ = r.reserveWithin(r.op.workingMemory(), 0)
			r.beginAnswer(jsonType)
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
		panic(http.ErrAbortHandler) // the status has been sent, and a partial list must not look complete
	}
	if err != nil {
		return err
	}
	begin()
	w.literal("]")
	_ = w.end() // an error means that the caller has gone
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
		out.Schedules = append(out.Schedules, r.scheduleOf(&triggers[i]))
	}
	return out, err
}
