package console

import (
	"cmp"
	"encoding/json"
	"net/http"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"github.com/tenon-faas/tenon/internal/console/api"

	"github.com/danielgtaylor/huma/v2"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/base/version"
)

// operation is one method of one route.
type operation struct {
	id, method, path, summary string
	needs                     need
	// changesNothing keeps one that is no GET out of the audit trail.
	changesNothing bool
	// whileSuspended lets a suspended tenant use it.
	whileSuspended bool
	// isCall marks one that calls a function, and is held to the plan's limits for calls.
	isCall bool
	// memory is what its work can take, in bytes, if that is not the usual for a read or a change.
	memory int64
	// readsJSON is set if it has a body that is read whole.
	readsJSON bool
	// status is that of success, if not 200.
	status int
	// params are those beside the path's.
	params []*huma.Param
}

func (op operation) successStatus() int { return cmp.Or(op.status, http.StatusOK) }

// none is the body of a request that has none.
type none struct{}

// add serves JSON, and documents it by the handler's types.
func add[In, Out any](s *Server, op operation, handle func(*request, *In) (Out, error)) {
	in := new(In)
	_, bodiless := any(in).(*none)
	bodies := map[string]any{jsonType: in}
	if bodiless {
		bodies = nil
	}
	addCustom(s, op, bodies, func(r *request) (out Out, err error) {
		in := new(In)
		if !bodiless {
			if err := r.decode(in); err != nil {
				return out, err
			}
		}
		r.limitWork()
		return handle(r, in)
	})
}

// addCustom is for a handler that reads the request itself. bodies holds an example's type for each media type.
func addCustom[Out any](s *Server, op operation, bodies map[string]any, handle func(*request) (Out, error)) {
	op.readsJSON = bodies[jsonType] != nil
	s.describe(op, bodies, map[string]any{jsonType: new(Out)})
	s.mount(op.method, op.path, s.serve(op, func(r *request) error {
		out, err := handle(r)
		if err != nil {
			return err
		}
		return r.answer(out)
	}))
}

const (
	jsonType, formType, anyType = "application/json", "multipart/form-data", "*/*"
	schemaPath                  = "#/components/schemas/"
)

func newDocument() *huma.OpenAPI {
	schemas := huma.NewMapRegistry(schemaPath, huma.DefaultSchemaNamer)
	schemas.RegisterTypeAlias(reflect.TypeFor[api.Object](), reflect.TypeFor[anyObject]())
	return &huma.OpenAPI{
		OpenAPI: "3.1.0",
		Info: &huma.Info{Title: "Tenon console", Version: version.Get().Version, Description: "The token decides the tenant; no request names a namespace. " +
			"Where there are several providers or teams, the headers " + api.EnvHeader + " and " + api.TeamHeader + " pick one."},
		Servers: []*huma.Server{{URL: api.BasePath}},
		Components: &huma.Components{
			Schemas: schemas,
			SecuritySchemes: map[string]*huma.SecurityScheme{
				"bearer": {Type: "http", Scheme: "bearer"}, "header": {Type: "apiKey", In: "header", Name: api.TokenHeader},
			},
		},
	}
}

var pathParam = regexp.MustCompile(`\{(\w+)\}`)

func param(in, name, kind, description string) *huma.Param {
	return &huma.Param{In: in, Name: name, Required: in == "path", Description: description, Schema: &huma.Schema{Type: kind}}
}

func (s *Server) describe(op operation, requests, answers map[string]any) *huma.Operation {
	tag, _, _ := strings.Cut(op.path[1:], "/")
	doc := &huma.Operation{
		OperationID: op.id, Method: op.method, Path: op.path, Summary: op.summary, Tags: []string{tag},
		Responses: map[string]*huma.Response{
			strconv.Itoa(op.successStatus()): {Description: http.StatusText(op.successStatus()), Content: s.content(answers)},
			"default":                        {Description: "A refusal", Content: s.content(map[string]any{jsonType: &apierror.Error{}})},
		},
	}
	for _, match := range pathParam.FindAllStringSubmatch(op.path, -1) {
		doc.Parameters = append(doc.Parameters, param("path", match[1], "string", ""))
	}
	if doc.Parameters = append(doc.Parameters, op.params...); requests != nil {
		doc.RequestBody = &huma.RequestBody{Content: s.content(requests)}
	}
	if op.needs != needNothing {
		doc.Security = []map[string][]string{{"bearer": {}}, {"header": {}}}
	}
	switch op.needs {
	case needPerson:
		doc.Description = "No API key may do this."
	case needRead, needInvoke, needInvokeOrRead, needDeploy:
		doc.Description = "An API key needs the scope " + string(op.needs) + "."
	case needNothing, needToken:
	}
	s.document.AddOperation(doc)
	return doc
}

func (s *Server) content(examples map[string]any) map[string]*huma.MediaType {
	content := map[string]*huma.MediaType{}
	for mediaType, example := range examples {
		if content[mediaType] = (&huma.MediaType{}); example != nil {
			content[mediaType].Schema = s.document.Components.Schemas.Schema(reflect.TypeOf(example).Elem(), true, "")
		}
	}
	return content
}

// addDocument comes after every other route.
func (s *Server) addDocument() {
	var document []byte
	op := operation{id: "getOpenAPI", method: http.MethodGet, path: "/openapi.json", summary: "Get this document"}
	s.describe(op, nil, map[string]any{jsonType: &api.Object{}})
	s.mount(op.method, op.path, s.serve(op, func(r *request) error {
		r.begin(jsonType)
		_, _ = r.w.Write(document) // only the caller can be at fault
		return nil
	}))
	for _, schema := range s.document.Components.Schemas.Map() {
		schema.AdditionalProperties = nil // unknown fields are ignored, and answers may gain some
	}
	document, err := json.Marshal(s.document)
	if err != nil {
		panic(err) // it holds plain data only
	}
}

// anyObject is the schema of [api.Object], which is kept here so that package api need not import huma.
type anyObject struct{}

// Schema implements [huma.SchemaProvider].
func (anyObject) Schema(huma.Registry) *huma.Schema { return &huma.Schema{Type: huma.TypeObject} }
