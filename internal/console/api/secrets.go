package api

// Secret is a secret's name and its users. A secret's value is never read back.
type Secret struct {
	Name      string   `json:"name"`
	Functions []string `json:"functions" doc:"Those that get it"`
}

// SecretValue is the body of PUT /secrets/{name}.
type SecretValue struct {
	Value *string `json:"value" nullable:"false" doc:"At most 32 KiB"`
}

// SecretSet is the answer to PUT /secrets/{name}.
type SecretSet struct {
	Name    string `json:"name"`
	Created bool   `json:"created" doc:"False if it had a value before"`
}
