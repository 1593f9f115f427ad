package web

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"
)

// document is the part of the OpenAPI document that the reference page shows.
type document struct {
	Info       struct{ Description string }
	Paths      map[string]map[string]operation
	Components struct{ Schemas map[string]*schema }
}

type operation struct {
	Summary, Description string
	Tags                 []string
	Parameters           []struct {
		Name, In, Description string
		Required              bool
		Schema                *schema
	}
	RequestBody body
	Responses   map[string]body
}

type body struct {
	Content map[string]struct{ Schema *schema }
}

type schema struct {
	Ref         string `json:"$ref"`
	Type        any
	Description string
	Enum        []string
	Required    []string
	Items       *schema
	Properties  map[string]*schema
}

type referenceGroup struct {
	Name    string
	tags    []string
	Entries []referenceEntry
}

type referenceEntry struct {
	Method, Path, Summary, Description string
	Tables                             []fieldTable
}

type fieldTable struct {
	Title  string
	Fields []referenceField
}

type referenceField struct {
	Name, Type, Description string
	Required                bool
}

func (s *Site) reference(v *visit) error {
	doc, err := get[document](v, "/openapi.json")
	if err != nil {
		return err
	}
	groups := []referenceGroup{
		{Name: "Functions", tags: []string{"functions", "overview", "ai"}},
		{Name: "Calls, at the root of the site", tags: []string{"fn"}},
		{Name: "Schedules", tags: []string{"timetriggers"}},
		{Name: "Secrets and keys", tags: []string{"secrets", "keys"}},
		{Name: "Quotas, usage and audit", tags: []string{"quota", "usage", "audit"}},
		{Name: "Signing in", tags: []string{"auth", "ns"}},
		{Name: "More"}, // with no tags, it takes all other operations
	}
	for _, route := range slices.Sorted(maps.Keys(doc.Paths)) {
		for _, method := range []string{"get", "post", "put", "patch", "delete"} {
			if op, ok := doc.Paths[route][method]; ok {
				takesOp := func(g referenceGroup) bool { return g.tags == nil || slices.Contains(g.tags, op.Tags[0]) }
				g := &groups[slices.IndexFunc(groups, takesOp)]
				entry := referenceEntry{strings.ToUpper(method), route, op.Summary, op.Description, doc.tables(op)}
				g.Entries = append(g.Entries, entry)
			}
		}
	}
	return v.render("reference", "API reference", map[string]any{
		"Groups": groups, "About": doc.Info.Description, "Origin": v.origin(),
	})
}

func (d document) tables(op operation) (tables []fieldTable) {
	add := func(title string, fields []referenceField) {
		if len(fields) > 0 {
			tables = append(tables, fieldTable{title, fields})
		}
	}
	var params []referenceField
	for _, p := range op.Parameters {
		kind := p.Schema.name() + ", in the " + p.In
		params = append(params, referenceField{p.Name, kind, p.Description, p.Required})
	}
	add("Parameters", params)
	for _, media := range slices.Sorted(maps.Keys(op.RequestBody.Content)) {
		add("Request, as "+media, d.fields(op.RequestBody.Content[media].Schema, true))
	}
	for _, status := range []string{"200", "201"} {
		answer := op.Responses[status].Content["application/json"].Schema
		if answer != nil && answer.Items != nil {
			add("Answer "+status+": a list, each with", d.fields(answer.Items, false))
		} else {
			add("Answer "+status, d.fields(answer, false))
		}
	}
	return tables
}

func (d document) fields(s *schema, request bool) (fields []referenceField) {
	if s == nil {
		return nil
	}
	s = cmp.Or(d.Components.Schemas[path.Base(s.Ref)], s)
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		field := s.Properties[name]
		required := request && slices.Contains(s.Required, name)
		fields = append(fields, referenceField{name, field.name(), field.Description, required})
	}
	return fields
}

func (s *schema) name() string {
	kind, _ := s.Type.(string)
	if several, ok := s.Type.([]any); ok {
		kind, _ = several[0].(string)
	}
	switch {
	case s.Items != nil:
		return "list of " + s.Items.name()
	case s.Enum != nil:
		return strings.Join(s.Enum, " | ")
	}
	return cmp.Or(kind, "object")
}
