//go:build cluster

package e2e

import "testing"

func TestClusterPlans(t *testing.T) {
	t.Run("side by side", func(t *testing.T) {
		for _, scenario := range []func(*testing.T){
			TestAPlanBoundsCalls, TestSuspendResumeAndChangePlan, TestAPrivateFunctionTakesItsTenantsCredentials, TestATriggerCanAskForCredentials,
		} {
			t.Run(nameOf(scenario), scenario)
		}
	})
	t.Run(nameOf(TestBadPlansLeaveTheLastGoodOnes), TestBadPlansLeaveTheLastGoodOnes)
}
