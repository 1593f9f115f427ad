//go:build cluster

package e2e

import "testing"

func TestClusterQueueTriggers(t *testing.T) { TestQueueTriggersOnBothBrokers(t) }
