package console

import (
	"cmp"
	"net/http"

	"github.com/tenon-faas/tenon/internal/base/apierror"
)

func (s *Server) addSecrets() {
	add(s, operation{id: "listSecrets", method: http.MethodGet, path: "/secrets", needs: needRead, memory: listMemory, summary: "List the secrets' names"}, s.listSecrets)
	add(s, operation{id: "setSecret", method: http.MethodPut, path: "/secrets/{name}", needs: needDeploy, summary: "Set a secret, which is never read back"}, s.setSecret)
	add(s, operation{id: "deleteSecret", method: http.MethodDelete, path: "/secrets/{name}", needs: needDeploy, summary: "Delete a secret that no function gets"}, s.deleteSecret)
}

// Secret is all but its value.
type Secret struct {
	Name      string   `json:"name"`
	Functions []string `json:"functions" doc:"Those that get it"`
}

func (s *Server) listSecrets(r *request, _ *none) ([]Secret, error) {
	names, err := s.Functions.SecretNames(r.ctx, r.tenant)
	users, usersErr := s.Functions.SecretUsers(r.ctx, r.tenant)
	secrets := make([]Secret, len(names))
	for i, name := range names {
		secrets[i] = Secret{name, append([]string{}, users[name]...)}
	}
	return secrets, cmp.Or(err, usersErr)
}

// SecretValue is what a secret is set to.
type SecretValue struct {
	Value *string `json:"value" nullable:"false" doc:"At most 32 KiB"`
}

// SecretSet says what setting a secret has done.
type SecretSet struct {
	Name    string `json:"name"`
	Created bool   `json:"created" doc:"False if it had a value before"`
}

func (s *Server) setSecret(r *request, in *SecretValue) (SecretSet, error) {
	if in.Value == nil {
		return SecretSet{}, apierror.Invalid(`value is missing; send {"value": "…"}`)
	}
	created, err := s.Functions.SetSecret(r.ctx, r.tenant, r.name(), *in.Value)
	return SecretSet{r.name(), created}, err
}

func (s *Server) deleteSecret(r *request, _ *none) (Deleted, error) {
	return Deleted{true, r.name()}, s.Functions.DeleteSecret(r.ctx, r.tenant, r.name())
}
