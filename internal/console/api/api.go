// Package api holds the wire format of the console: its paths, headers and JSON bodies. The server and its clients,
// which are the CLI and the pages, share these types, and a client needs none of the server's code.
//
// The OpenAPI document is made from these types. A type's Go name is the name of its schema, and its tags are the
// schema's text, so renaming a type changes the public document.
//
// Log lines, usage, audit entries and stored calls are sent as the packages that keep them define them.
package api

import "encoding/json"

// BasePath is the root of the console's routes.
const BasePath = "/console/api"

// The headers of a credential.
const (
	TokenHeader = "X-Auth-Token"
	// EnvHeader picks one of several identity providers, and TeamHeader one of the token's teams.
	EnvHeader  = "X-Auth-Env"
	TeamHeader = "X-Auth-Team"
)

// Object is a Kubernetes object inside an answer. The OpenAPI document leaves its fields to the object's own schema.
// It is only ever encoded: a client that decodes an answer gets an empty Object.
type Object struct {
	Value any `json:"-"`
}

// MarshalJSON implements [json.Marshaler].
func (o Object) MarshalJSON() ([]byte, error) { return json.Marshal(o.Value) }

// Deleted is the answer to a DELETE.
type Deleted struct {
	Deleted bool   `json:"deleted"`
	Name    string `json:"name"`
}
