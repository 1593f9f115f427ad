//go:build cluster

package e2e

import "testing"

func TestClusterFissionCLI(t *testing.T) {
	s := shared(t)
	fissionScenarios(t, s)
	t.Run("containers", func(t *testing.T) {
		t.Parallel()
		u := s.fissionUser(t)
		u.run("fn run-container --name app --port 8080 --args 8080 --image " + envImage(t))
		u.awaitPrinted("fn test --name app", `"uid":65532`)
		u.awaitPrinted("fn pods --name app", "Running", "container")
		omits(t, s.kubectl(t, "get", "events", "-n", u.name), "FieldsIgnored")
	})
}
