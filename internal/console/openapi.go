package console

import (
	"encoding/json"
	"net/http"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/base/version"
	"github.com/tenon-faas/tenon/internal/console/api"
)

const (
	jsonType, formType, anyType = "application/json", "multipart/form-data", "*/*"
	schemaPath                  = "#/components/schemas/"
)

func newDocument() *huma.OpenAPI {
	schemas := huma.NewMapRegistry(schemaPath, huma.DefaultSchemaNamer)
	schemas.RegisterTypeAlias(reflect.TypeFor[api.Object](), reflect.TypeFor[anyObject]())
	return &huma.OpenAPI{
		OpenAPI: "3.1.0",
		Info: &huma.Info{
			Title: "Tenon console", Version: version.Get().Version,
			Description: "The token decides the tenant; no request names a namespace. " +
				"Where there are several providers or teams, the headers " +
				api.EnvHeader + " and " + api.TeamHeader + " pick one.",
		},
		Servers: []*huma.Server{{URL: api.BasePath}},
		Components: &huma.Components{
			Schemas: schemas,
			SecuritySchemes: map[string]*huma.SecurityScheme{
				"bearer": {Type: "http", Scheme: "bearer"},
				"header": {Type: "apiKey", In: "header", Name: api.TokenHeader},
			},
		},
	}
}

var pathParam = regexp.MustCompile(`\{(\w+)\}`)

func param(in, name, kind, description string) *huma.Param {
	return &huma.Param{
		In: in, Name: name, Required: in == "path", Description: description, Schema: &huma.Schema{Type: kind},
	}
}

// describe adds an operation to the OpenAPI document. requests and answers map each media type to a pointer to a value
// of the body's type, or to nil for a body that has no schema.
func (s *Server) describe(op operation, requests, answers map[string]any) *huma.Operation {
	tag, _, _ := strings.Cut(op.path[1:], "/")
	status := op.successStatus()
	refusal := map[string]any{jsonType: &apierror.Error{}}
	doc := &huma.Operation{
		OperationID: op.id, Method: op.method, Path: op.path, Summary: op.summary, Tags: []string{tag},
		Responses: map[string]*huma.Response{
			strconv.Itoa(status): {Description: http.StatusText(status), Content: s.content(answers)},
			"default":            {Description: "A refusal", Content: s.content(refusal)},
		},
	}
	for _, match := range pathParam.FindAllStringSubmatch(op.path, -1) {
		doc.Parameters = append(doc.Parameters, param("path", match[1], "string", ""))
	}
	doc.Parameters = append(doc.Parameters, op.params...)
	if op.builds {
		doc.Parameters = append(doc.Parameters,
			param("header", "Prefer", "string", "With wait=N, a build that outlasts N seconds gives 202"))
		doc.Responses[strconv.Itoa(http.StatusAccepted)] = &huma.Response{
			Description: "The build goes on, and nothing is published",
			Content:     s.content(map[string]any{jsonType: &api.Building{}}),
		}
	}
	if requests != nil {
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
		content[mediaType] = &huma.MediaType{}
		if example != nil {
			body := reflect.TypeOf(example).Elem()
			content[mediaType].Schema = s.document.Components.Schemas.Schema(body, true, "")
		}
	}
	return content
}

// addDocument serves the OpenAPI document. It encodes the document once, so it must be called after every other route
// has been added.
func (s *Server) addDocument() {
	var document []byte
	op := operation{id: "getOpenAPI", method: http.MethodGet, path: "/openapi.json", summary: "Get this document"}
	s.describe(op, nil, map[string]any{jsonType: &api.Object{}})
	s.mount(op.method, op.path, s.serve(op, func(r *request) error {
		r.beginAnswer(jsonType)
		_, _ = r.w.Write(document) // an error means that the caller has gone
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
