package console

import (
	"encoding/json"
	"strconv"
	"strings"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/console/api"
	"github.com/tenon-faas/tenon/internal/console/deploy"
)

// changesOf converts the settings of a request for the writer.
func changesOf(s api.Settings) deploy.Changes {
	return deploy.Changes{
		Entrypoint: s.Entrypoint, Route: s.Route, Methods: s.Methods, Timeout: s.Timeout, TTL: s.TTL,
		Public: s.Public, Memory: s.Memory, Env: s.Env, Secrets: s.Secrets, PublicAsync: s.PublicAsync,
	}
}

// ArchiveForm describes, for the OpenAPI document, a form that has a zip and [api.Settings].
type ArchiveForm struct {
	Archive    file   `json:"archive"`
	Entrypoint string `json:"entrypoint,omitempty"`
	Route      string `json:"route,omitempty"`
	Methods    string `json:"methods,omitempty" doc:"With commas between them"`
	Timeout    int    `json:"timeout,omitempty"`
	TTL        string `json:"ttl,omitempty"`
	Public     bool   `json:"public,omitempty"`
	Memory     string `json:"memory,omitempty"`
	Env        string `json:"env,omitempty" doc:"A JSON object"`
	Secrets    string `json:"secrets,omitempty" doc:"With commas between them"`

	PublicAsync bool `json:"public_async,omitempty"`
}

// settingsIn returns the settings in a form, and notes them for the audit trail.
func (r *request) settingsIn(f *form) (api.Settings, error) {
	s, err := f.settings()
	r.object = f.Get("name")
	r.changes = append(r.changes, archiveField)
	r.noteFields(s)
	return s, err
}

// settings parses the fields of a form. A blank ttl, memory or secrets clears that setting, and any other blank field
// counts as left out.
func (f *form) settings() (s api.Settings, err error) {
	given := func(name string) *string {
		if !f.Has(name) {
			return nil
		}
		return new(f.Get(name))
	}
	list := func(name string) []string {
		if !f.Has(name) {
			return nil
		}
		return strings.FieldsFunc(strings.Join(f.Values[name], ","), func(r rune) bool { return r == ',' || r == ' ' })
	}
	s = api.Settings{
		Entrypoint: given("entrypoint"), Route: f.Get("route"), Methods: list("methods"),
		TTL: given("ttl"), Memory: given("memory"), Secrets: list("secrets"),
	}
	if timeout := f.Get("timeout"); timeout != "" {
		if s.Timeout, err = strconv.Atoi(timeout); err != nil {
			return s, apierror.Invalid("timeout is %.80q; write a whole number of seconds", timeout)
		}
	}
	if s.Public, err = f.boolean("public"); err != nil {
		s.Public = new(false) // the audit entry names the field even so
		return s, err
	}
	if s.PublicAsync, err = f.boolean("public_async"); err != nil {
		return s, err
	}
	env := []byte(f.Get("env"))
	if len(env) > 0 && (countValues(env) > maxValues || json.Unmarshal(env, &s.Env) != nil) {
		return s, apierror.Invalid(`env must be a JSON object of strings, such as {"MODE":"fast"}`)
	}
	return s, nil
}

// boolean returns nil for a field that is blank or missing.
func (f *form) boolean(name string) (*bool, error) {
	text := f.Get(name)
	if text == "" {
		return nil, nil
	}
	value, err := strconv.ParseBool(text)
	if err != nil {
		return nil, apierror.Invalid("%s is %.80q; write true or false", name, text)
	}
	return &value, nil
}
