package api

import "time"

// Revision is one version of a function: its code, and the settings that the code runs with. It never changes.
type Revision struct {
	Revision        int               `json:"revision"`
	Current         bool              `json:"current" doc:"Set if production has it"`
	Stages          []string          `json:"stages" doc:"The stages that have it, production among them"`
	AppURL          *string           `json:"app_url" doc:"The revision's own origin, which is private. Null where no domain is set"`
	CreatedAt       time.Time         `json:"created_at"`
	Entrypoint      string            `json:"entrypoint"`
	Timeout         int               `json:"timeout"`
	Memory          string            `json:"memory" doc:"Blank for the default"`
	Env             map[string]string `json:"env"`
	Secrets         []string          `json:"secrets"`
	SecretEnv       map[string]string `json:"secret_env"`
	SourceType      string            `json:"source_type" enum:"code,archive"`
	ArchiveFilename string            `json:"archive_filename"`
	CodeDigest      string            `json:"code_digest" doc:"Identifies the code's files. Blank if it is not known"`
	BuildFailed     bool              `json:"build_failed"`
	Failure         string            `json:"failure" doc:"Why it did not build or load"`
	Code            string            `json:"code,omitempty" doc:"Not in a list, and not for a zip"`
}

// Rollback is the body of POST /functions/{name}/rollback. It names the revision to go back to.
type Rollback struct {
	Revision int    `json:"revision,omitempty" doc:"By default the last older one that the stage has had"`
	Stage    string `json:"stage,omitempty" doc:"production by default"`
	NoCheck  bool   `json:"no_check,omitempty" doc:"Switch to the revision without loading it first"`
}

// Files is the answer to GET /functions/{name}/revisions/{revision}/files.
type Files struct {
	Files []File `json:"files"`
}

// File is one file of a revision's code. GET …/files/{path} gives its content.
type File struct {
	Path   string `json:"path"`
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
}
