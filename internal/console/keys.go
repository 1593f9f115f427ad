package console

import (
	"net/http"

	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/console/api"
	"github.com/tenon-faas/tenon/internal/console/deploy"
)

func (s *Server) addKeys() {
	addJSON(s, operation{
		id: "listKeys", method: http.MethodGet, path: "/keys", needs: needPerson,
		summary: "List the API keys",
	}, s.listKeys)
	addJSON(s, operation{
		id: "createKey", method: http.MethodPost, path: "/keys", needs: needPerson, status: http.StatusCreated,
		summary: "Make an API key",
	}, s.createKey)
	addJSON(s, operation{
		id: "revokeKey", method: http.MethodDelete, path: "/keys/{id}", needs: needPerson,
		summary: "Revoke an API key",
	}, s.revokeKey)
}

func keyOf(key *tenonv1.APIKey) api.Key {
	k := api.Key{
		ID: key.Name, Name: key.Spec.Label, Scopes: key.Spec.Scopes,
		CreatedAt: key.CreationTimestamp.UTC(), CreatedBy: key.Spec.CreatedBy,
	}
	if key.Spec.ExpiresAt != nil {
		k.ExpiresAt = orNull(key.Spec.ExpiresAt.Time)
	}
	return k
}

func (s *Server) listKeys(r *request, _ *none) ([]api.Key, error) {
	stored, err := s.Accounts.Keys(r.ctx, r.session)
	keys := make([]api.Key, len(stored))
	for i := range stored {
		keys[i] = keyOf(&stored[i])
	}
	return keys, err
}

func (s *Server) createKey(r *request, in *api.NewKey) (api.Key, error) {
	expiry, err := deploy.ExpiryAfter(in.TTL)
	if err != nil {
		return api.Key{}, err
	}
	token, stored, err := s.Accounts.NewKey(r.ctx, r.session, in.Name, in.Scopes, expiry)
	if err != nil {
		return api.Key{}, err
	}
	key := keyOf(stored)
	key.Key = token
	r.object = key.ID
	return key, nil
}

func (s *Server) revokeKey(r *request, _ *none) (api.Deleted, error) {
	return deleted(r.PathValue("id")), s.Accounts.Revoke(r.ctx, r.session, r.PathValue("id"))
}
