package project

import (
	"bytes"
	"reflect"

	"github.com/danielgtaylor/huma/v2"

	"github.com/tenon-faas/tenon/internal/cli"
	"github.com/tenon-faas/tenon/internal/cli/source"
)

// schemaLine starts each project file that Tenon writes. It has editors check and complete the file.
const schemaLine = "# yaml-language-server: $schema=./" + source.SchemaFile + "\n"

// Schema returns the JSON Schema of a project file.
func Schema() []byte {
	types := huma.NewMapRegistry("#/definitions/", huma.DefaultSchemaNamer)
	schema := huma.SchemaFromType(types, reflect.TypeFor[File]())
	schema.Title = "A Tenon project"
	schema.Extensions = map[string]any{
		"$schema":           "http://json-schema.org/draft-07/schema#", // the draft that editors know best
		"definitions":       types.Map(),
		"patternProperties": map[string]any{"^" + ownPrefix: true},
	}
	types.Map()["Stage"].Nullable = true // a stage's name is enough
	var out bytes.Buffer
	_ = cli.WriteJSON(&out, schema) // it holds plain data only
	return out.Bytes()
}

// Schema implements [huma.SchemaProvider].
func (Text) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{
		AnyOf: []*huma.Schema{{Type: huma.TypeString}, {Type: huma.TypeNumber}, {Type: huma.TypeBoolean}},
	}
}
