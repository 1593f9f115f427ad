//go:build cluster

package e2e

import "testing"

func TestClusterAScriptForFissionsGoBuilder(t *testing.T) { TestAScriptForFissionsGoBuilder(t) }
