//go:build cluster

package e2e

import "testing"

// What the pages' scripts do is the same on both backends. These cover the sessions over two consoles, and the way to the leader.
func TestClusterWeb(t *testing.T) {
	for _, scenario := range []func(*testing.T){TestWebKeepsItsCookieToItself, TestWebOperatorSteersTenants} {
		t.Run(nameOf(scenario), scenario)
	}
}
