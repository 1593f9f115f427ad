package serve

import "github.com/tenon-faas/tenon/internal/auth"

// loadTokens closes the data directory's private parts to other users, and reads or makes the operator's tokens.
func (s *server) loadTokens() error {
	err := s.dir.MakePrivate(
		"admin-token", "metrics-token", "tenant-token-key", "api-server.pem", "kubeconfig", "etcd", "blobs", "streams")
	if err != nil {
		return err
	}
	if s.token, err = s.dir.Secret("admin-token", auth.OperatorPrefix); err != nil {
		return err
	}
	s.metricsToken, err = s.dir.Secret("metrics-token", auth.MetricsPrefix)
	return err
}
