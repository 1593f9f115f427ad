package console

import (
	"errors"
	"net/http"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/console/api"
	"github.com/tenon-faas/tenon/internal/console/deploy"
)

const functionPath = "/functions/{name}"

func (s *Server) addFunctions() {
	addCustom(s, operation{
		id: "createFunction", method: http.MethodPost, path: "/functions", needs: needDeploy,
		status:  http.StatusCreated,
		summary: "Create a function from code or a zip",
	}, map[string]any{jsonType: &api.NewFunction{}, formType: &NewFunctionForm{}}, s.createFunction)
	addJSON(s, operation{
		id: "getFunction", method: http.MethodGet, path: functionPath, needs: needRead, memory: codeMemory,
		summary: "Get a function, with its code and build",
	}, s.getFunction)
	addJSON(s, operation{
		id: "configureFunction", method: http.MethodPatch, path: functionPath, needs: needDeploy,
		summary: "Change a function's settings",
	}, s.configure)
	addJSON(s, operation{
		id: "deleteFunction", method: http.MethodDelete, path: functionPath, needs: needDeploy,
		summary: "Delete a function, with its triggers, packages, archives and logs",
	}, s.deleteFunction)
	addJSON(s, operation{
		id: "putCode", method: http.MethodPut, path: functionPath + "/code", needs: needDeploy,
		summary: "Replace the code",
	}, s.putCode)
	addCustom(s, operation{
		id: "putArchive", method: http.MethodPut, path: functionPath + "/archive", needs: needDeploy,
		summary: "Replace the code by a zip",
	}, map[string]any{formType: &ArchiveForm{}}, s.putArchive)
	addJSON(s, operation{
		id: "putTimeout", method: http.MethodPut, path: functionPath + "/timeout", needs: needDeploy,
		summary: "Change the timeout or the entry point",
	}, s.putTimeout)
}

// NewFunctionForm describes, for the OpenAPI document, the form that creates a function whose code is a zip.
type NewFunctionForm struct {
	Name        string `json:"name"`
	Language    string `json:"language,omitempty" enum:"python,nodejs,go,php,ruby"`
	Environment string `json:"environment,omitempty" doc:"An Environment of the tenant's, in place of language"`
	ArchiveForm
}

func (s *Server) createFunction(r *request) (api.Created, error) {
	read := r.readNewFunction
	if r.isForm() {
		read = r.readNewFunctionForm
	}
	var f *deploy.Function
	n, err := read()
	if err == nil {
		f, err = s.Functions.Create(r.ctx, r.tenant, n)
	}
	e, refused := errors.AsType[*apierror.Error](err)
	if refused && e.Status == http.StatusRequestEntityTooLarge && !r.isForm() {
		err = apierror.Invalid("%s", e.Message) // clients of the earlier console expect a 400 here
	}
	if err != nil {
		return api.Created{}, err
	}
	return api.Created{Summary: s.summarize(r, f), HTTPTrigger: f.Trigger.Name, Live: f.Live}, nil
}

func (r *request) readNewFunction() (deploy.NewFunction, error) {
	var in api.NewFunction
	err := r.decode(&in)
	r.startWorkTimeout()
	return deploy.NewFunction{
		Name: in.Name, Language: in.Language, Code: deploy.Code{Text: in.Code}, Changes: changesOf(in.Settings),
	}, err
}

func (r *request) readNewFunctionForm() (deploy.NewFunction, error) {
	f, err := r.readForm()
	if err != nil {
		return deploy.NewFunction{}, err
	}
	settings, err := r.settingsIn(f)
	return deploy.NewFunction{
		Name: f.Get("name"), Language: f.Get("language"), Environment: f.Get("environment"),
		Code: f.code, Changes: changesOf(settings),
	}, err
}

func (s *Server) getFunction(r *request, _ *none) (api.Function, error) {
	f, err := s.Functions.Get(r.ctx, r.tenant, r.name())
	if err != nil {
		return api.Function{}, err
	}
	out := api.Function{Summary: s.summarize(r, f), Build: api.Build{Status: buildStatus(f.Package)}}
	if f.Package != nil {
		out.Build.Log = f.Package.Status.BuildLog
	}
	out.Code, err = s.Functions.Code(r.ctx, f)
	out.Raw = rawOf(f.Function)
	return out, err
}

// updated turns the result of a change into its answer.
func (r *request) updated(f *deploy.Function, err error) (api.Updated, error) {
	if err != nil {
		return api.Updated{}, err
	}
	return api.Updated{Updated: true, Summary: r.server.summarize(r, f), Live: f.Live}, nil
}

func (s *Server) configure(r *request, in *api.Settings) (api.Updated, error) {
	return r.updated(s.Functions.Configure(r.ctx, r.tenant, r.name(), changesOf(*in)))
}

func (s *Server) putTimeout(r *request, in *api.NewTimeout) (api.Updated, error) {
	return s.configure(r, &api.Settings{Timeout: in.Timeout, Entrypoint: in.Entrypoint})
}

func (s *Server) putCode(r *request, in *api.Replacement) (api.Updated, error) {
	changes := changesOf(in.Settings)
	changes.Replaces = in.Replaces
	return r.updated(s.Functions.Replace(r.ctx, r.tenant, r.name(), deploy.Code{Text: in.Code}, changes))
}

func (s *Server) putArchive(r *request) (api.Updated, error) {
	// A function that does not exist is refused before the upload is read.
	if _, err := s.Functions.Find(r.ctx, r.tenant, r.name()); err != nil {
		return api.Updated{}, err
	}
	f, err := r.readForm()
	if err != nil {
		return api.Updated{}, err
	}
	settings, err := r.settingsIn(f)
	if err != nil {
		return api.Updated{}, err
	}
	return r.updated(s.Functions.Replace(r.ctx, r.tenant, r.name(), f.code, changesOf(settings)))
}

func (s *Server) deleteFunction(r *request, _ *none) (api.DeletedFunction, error) {
	fn, err := s.Functions.Delete(r.ctx, r.tenant, r.name())
	if err != nil {
		return api.DeletedFunction{}, err
	}
	return api.DeletedFunction{Deleted: deleted(fn.Name), Package: fn.Spec.Package.PackageRef.Name}, nil
}

// deleted returns the answer to a DELETE of the named object.
func deleted(name string) api.Deleted { return api.Deleted{Deleted: true, Name: name} }
