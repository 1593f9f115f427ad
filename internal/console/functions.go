package console

import (
	"errors"
	"net/http"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/console/deploy"
)

const functionPath = "/functions/{name}"

func (s *Server) addFunctions() {
	addCustom(s, operation{id: "createFunction", method: http.MethodPost, path: "/functions", needs: needDeploy, status: http.StatusCreated, summary: "Create a function from code or a zip"},
		map[string]any{jsonType: &NewFunction{}, formType: &NewFunctionForm{}}, s.createFunction)
	add(s, operation{id: "getFunction", method: http.MethodGet, path: functionPath, needs: needRead, memory: codeMemory, summary: "Get a function, with its code and build"}, s.getFunction)
	add(s, operation{id: "configureFunction", method: http.MethodPatch, path: functionPath, needs: needDeploy, summary: "Change a function's settings"}, s.configure)
	add(s, operation{id: "deleteFunction", method: http.MethodDelete, path: functionPath, needs: needDeploy, summary: "Delete a function, with its triggers, packages, archives and logs"}, s.deleteFunction)
	add(s, operation{id: "putCode", method: http.MethodPut, path: functionPath + "/code", needs: needDeploy, summary: "Replace the code"}, s.putCode)
	addCustom(s, operation{id: "putArchive", method: http.MethodPut, path: functionPath + "/archive", needs: needDeploy, summary: "Replace the code by a zip"},
		map[string]any{formType: &ArchiveForm{}}, s.putArchive)
	add(s, operation{id: "putTimeout", method: http.MethodPut, path: functionPath + "/timeout", needs: needDeploy, summary: "Change the timeout or the entry point"}, s.putTimeout)
}

// NewFunction is one whose code is a text.
type NewFunction struct {
	Name     string `json:"name" pattern:"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$" maxLength:"57"`
	Language string `json:"language" enum:"python,nodejs,go,php,ruby"`
	NewCode
}

// NewCode is a function's source.
type NewCode struct {
	Code string `json:"code" doc:"At most 1 MiB"`
	Settings
}

// NewFunctionForm describes one whose code is a zip.
type NewFunctionForm struct {
	Name        string `json:"name"`
	Language    string `json:"language,omitempty" enum:"python,nodejs,go,php,ruby"`
	Environment string `json:"environment,omitempty" doc:"An Environment of the tenant's, in place of language"`
	ArchiveForm
}

// Created is a new function.
type Created struct {
	Summary
	HTTPTrigger string `json:"httptrigger"`
	Live        bool   `json:"live" doc:"False if a router did not have the change within 5 s"`
}

func (s *Server) createFunction(r *request) (Created, error) {
	read := r.readNewFunction
	if r.isForm() {
		read = r.readNewFunctionForm
	}
	var f *deploy.Function
	n, err := read()
	if err == nil {
		f, err = s.Functions.Create(r.ctx, r.tenant, n)
	}
	if e, ok := errors.AsType[*apierror.Error](err); ok && e.Status == http.StatusRequestEntityTooLarge && !r.isForm() {
		err = apierror.Invalid("%s", e.Message) // as clients of the earlier console expect
	}
	if err != nil {
		return Created{}, err
	}
	return Created{Summary: s.summarize(r, f), HTTPTrigger: f.Trigger.Name, Live: f.Live}, nil
}

func (r *request) readNewFunction() (deploy.New, error) {
	var in NewFunction
	err := r.decode(&in)
	r.limitWork()
	return deploy.New{Name: in.Name, Language: in.Language, Code: deploy.Code{Text: in.Code}, Changes: in.changes()}, err
}

func (r *request) readNewFunctionForm() (deploy.New, error) {
	f, err := r.readForm()
	if err != nil {
		return deploy.New{}, err
	}
	settings, err := r.settingsIn(f)
	return deploy.New{Name: f.Get("name"), Language: f.Get("language"), Environment: f.Get("environment"), Code: f.code, Changes: settings.changes()}, err
}

// Function is all that there is to know of one.
type Function struct {
	Summary
	Code  string `json:"code" doc:"Blank for a zip"`
	Build Build  `json:"build"`
	Raw   raw    `json:"raw" doc:"The Function object"`
}

func (f Function) size() int64 { return int64(len(f.Code)+len(f.Build.Log)) + f.memory() }

func (f Function) encode(w *jsonWriter) {
	w.head(struct {
		Function
		Code omitted `json:"code,omitempty"`
	}{Function: f})
	w.field("code")
	writeText(w, f.Code)
	w.literal("}")
}

// Build is the state of a function's current package.
type Build struct {
	Status string `json:"status" enum:"none,pending,running,succeeded,failed" doc:"none if there is nothing to build"`
	Log    string `json:"log"`
}

func (s *Server) getFunction(r *request, _ *none) (Function, error) {
	f, err := s.Functions.Get(r.ctx, r.tenant, r.name())
	if err != nil {
		return Function{}, err
	}
	out := Function{Summary: s.summarize(r, f), Build: Build{Status: buildStatus(f.Package)}}
	if f.Package != nil {
		out.Build.Log = f.Package.Status.BuildLog
	}
	out.Code, err = s.Functions.Code(r.ctx, f)
	out.Raw = rawOf(f.Function)
	return out, err
}

// Updated is a function after a change.
type Updated struct {
	Updated bool `json:"updated"`
	Summary
	Live bool `json:"live" doc:"False if a router did not have the change within 5 s"`
}

// updated takes the result of a change.
func (r *request) updated(f *deploy.Function, err error) (Updated, error) {
	if err != nil {
		return Updated{}, err
	}
	return Updated{Updated: true, Summary: r.server.summarize(r, f), Live: f.Live}, nil
}

func (s *Server) configure(r *request, in *Settings) (Updated, error) {
	return r.updated(s.Functions.Configure(r.ctx, r.tenant, r.name(), in.changes()))
}

// NewTimeout changes either field, or both.
type NewTimeout struct {
	Timeout    int     `json:"timeout,omitempty" doc:"In seconds"`
	Entrypoint *string `json:"entrypoint,omitempty"`
}

func (s *Server) putTimeout(r *request, in *NewTimeout) (Updated, error) {
	return s.configure(r, &Settings{Timeout: in.Timeout, Entrypoint: in.Entrypoint})
}

// Replacement is new code for a function that has some.
type Replacement struct {
	NewCode
	Replaces int `json:"replaces,omitempty" doc:"A revision. If the current one is another, nothing is changed, and the answer is 409"`
}

func (s *Server) putCode(r *request, in *Replacement) (Updated, error) {
	changes := in.changes()
	changes.Replaces = in.Replaces
	return r.updated(s.Functions.Replace(r.ctx, r.tenant, r.name(), deploy.Code{Text: in.Code}, changes))
}

func (s *Server) putArchive(r *request) (Updated, error) {
	if _, err := s.Functions.Find(r.ctx, r.tenant, r.name()); err != nil { // before the upload
		return Updated{}, err
	}
	f, err := r.readForm()
	if err != nil {
		return Updated{}, err
	}
	settings, err := r.settingsIn(f)
	if err != nil {
		return Updated{}, err
	}
	return r.updated(s.Functions.Replace(r.ctx, r.tenant, r.name(), f.code, settings.changes()))
}

// DeletedFunction names a function that is gone, and its package.
type DeletedFunction struct {
	Deleted
	Package string `json:"package"`
}

func (s *Server) deleteFunction(r *request, _ *none) (DeletedFunction, error) {
	fn, err := s.Functions.Delete(r.ctx, r.tenant, r.name())
	if err != nil {
		return DeletedFunction{}, err
	}
	return DeletedFunction{Deleted{true, fn.Name}, fn.Spec.Package.PackageRef.Name}, nil
}
