package console

import (
	"encoding/json"
	"strconv"
	"strings"

	"github.com/tenon-faas/tenon/internal/console/api"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/console/deploy"
)

// changesOf converts the settings of a request for the writer.
func changesOf(s api.Settings) deploy.Changes {
	return deploy.Changes{
		Entrypoint: s.Entrypoint, Route: s.Route, Methods: s.Methods, Timeout: s.Timeout, TTL: s.TTL,
		Public: s.Public, Memory: s.Memory, Env: s.Env, Secrets: s.Secrets, PublicAsync: s.PublicAsync,
	}
}

// ArchiveForm describes the fields of a form that has a zip and [Settings].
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

// settingsIn returns those of a form, and notes them for the audit trail.
func (r *request) settingsIn(f *form) (api.Settings, error) {
	s, err := f.settings()
	r.object, r.changes = f.Get("name"), append(r.changes, archiveField)
	r.note(s)
	return s, err
}

// settings takes a blank ttl, memory or secrets as none, and any other blank field as left out.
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
	s = api.Settings{Entrypoint: given("entrypoint"), Route: f.Get("route"), Methods: list("methods"), TTL: given("ttl"), Memory: given("memory"), Secrets: list("secrets")}
	if timeout := f.Get("timeout"); timeout != "" {
		if s.Timeout, err = strconv.Atoi(timeout); err != nil {
			return s, apierror.Invalid("timeout is %.80q; write a whole number of seconds", timeout)
		}
	}
	if public := f.Get("public"); public != "" {
		s.Public = new(false)
		if *s.Public, err = strconv.ParseBool(public); err != nil {
			return s, apierror.Invalid("public is %.80q; write true or false", public)
		}
	}
	if text := f.Get("public_async"); text != "" {
		allowed, err := strconv.ParseBool(text)
		if err != nil {
			return s, apierror.Invalid("public_async is %.80q; write true or false", text)
		}
		s.PublicAsync = &allowed
	}
	if env := f.Get("env"); env != "" && (countValues([]byte(env)) > maxValues || json.Unmarshal([]byte(env), &s.Env) != nil) {
		return s, apierror.Invalid(`env must be a JSON object of strings, such as {"MODE":"fast"}`)
	}
	return s, nil
}
