package console

import (
	"cmp"
	"net/http"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/console/api"
)

func (s *Server) addSecrets() {
	addJSON(s, operation{
		id: "listSecrets", method: http.MethodGet, path: "/secrets", needs: needRead, memory: listMemory,
		summary: "List the secrets' names",
	}, s.listSecrets)
	addJSON(s, operation{
		id: "setSecret", method: http.MethodPut, path: "/secrets/{name}", needs: needDeploy,
		summary: "Set a secret, which is never read back",
	}, s.setSecret)
	addJSON(s, operation{
		id: "deleteSecret", method: http.MethodDelete, path: "/secrets/{name}", needs: needDeploy,
		summary: "Delete a secret that no function gets",
	}, s.deleteSecret)
}

func (s *Server) listSecrets(r *request, _ *none) ([]api.Secret, error) {
	names, err := s.Functions.SecretNames(r.ctx, r.tenant)
	users, usersErr := s.Functions.SecretUsers(r.ctx, r.tenant)
	secrets := make([]api.Secret, len(names))
	for i, name := range names {
		secrets[i] = api.Secret{Name: name, Functions: append([]string{}, users[name]...)}
	}
	return secrets, cmp.Or(err, usersErr)
}

func (s *Server) setSecret(r *request, in *api.SecretValue) (api.SecretSet, error) {
	if in.Value == nil {
		return api.SecretSet{}, apierror.Invalid(`value is missing; send {"value": "…"}`)
	}
	created, err := s.Functions.SetSecret(r.ctx, r.tenant, r.name(), *in.Value)
	return api.SecretSet{Name: r.name(), Created: created}, err
}

func (s *Server) deleteSecret(r *request, _ *none) (api.Deleted, error) {
	return deleted(r.name()), s.Functions.DeleteSecret(r.ctx, r.tenant, r.name())
}
