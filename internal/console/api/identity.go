package api

import "time"

// SignIn is the body of POST /auth: a credential.
type SignIn struct {
	Token string `json:"token"`
	Env   string `json:"env,omitempty" doc:"The provider's name. Without it the token's issuer picks one, or they are tried in order"`
	Team  string `json:"team,omitempty" doc:"One of the token's teams. The first by default"`
}

// SignedIn is the answer to POST /auth. It says whose a token is.
type SignedIn struct {
	OK        bool     `json:"ok"`
	Env       string   `json:"env"`
	Namespace string   `json:"namespace"`
	Email     string   `json:"email"`
	Prefix    string   `json:"prefix" doc:"What the tenant's routes start with"`
	Team      string   `json:"team,omitempty"`
	Teams     []string `json:"teams,omitempty"`
	Scopes    []string `json:"scopes,omitempty" doc:"Those of an API key"`
	Suspended bool     `json:"suspended,omitempty" doc:"Set while the tenant can only read its status, quota, usage and audit trail"`
}

// Status is the answer to GET /ns/status. It says how far the setting up of a tenant has come.
type Status struct {
	Namespace string  `json:"namespace"`
	Ready     bool    `json:"ready"`
	Phase     string  `json:"phase"`
	Stages    []Stage `json:"stages"`
}

// Stage is one step of setting up a tenant.
type Stage struct {
	Name    string `json:"name" enum:"created,rbac,control-plane"`
	Ready   bool   `json:"ready"`
	Message string `json:"message"`
}

// NewKey is the body of POST /keys.
type NewKey struct {
	Name   string   `json:"name,omitempty" doc:"What it is for"`
	Scopes []string `json:"scopes" enum:"read,invoke,deploy" doc:"deploy includes read"`
	TTL    string   `json:"ttl,omitempty" doc:"When it expires, such as 90d. Never by default"`
}

// Key is an API key.
type Key struct {
	ID        string     `json:"id"`
	Name      string     `json:"name"`
	Scopes    []string   `json:"scopes"`
	CreatedAt time.Time  `json:"created_at"`
	CreatedBy string     `json:"created_by"`
	ExpiresAt *time.Time `json:"expires_at"`
	Key       string     `json:"key,omitempty" doc:"The key itself, which is shown only when it is made"`
}
