//go:build cluster

package e2e

import (
	"reflect"
	"runtime"
	"strings"
	"testing"
)

// Both backends pass these, and those of TestClusterConsole. Most other tests of
// `tenon serve` are about its own flags, data directory, API server or sandbox.

func nameOf(scenario func(*testing.T)) string {
	_, name, _ := strings.Cut(runtime.FuncForPC(reflect.ValueOf(scenario).Pointer()).Name(), "e2e.")
	return strings.TrimPrefix(name, "Test")
}

func TestClusterScenariosSideBySide(t *testing.T) {
	for _, scenario := range []func(*testing.T){
		TestObjectsInAnyOrder, TestANamespaceMadeAgainInheritsNothing, TestAFailedTenantSaysWhyAndRecovers,
		TestConcurrencyAndRequestsPerPod, TestUpdateUnderLoad, TestSecretsAndConfigMaps, TestVariablesAreSetBeforeImport,
		TestReferencesStayInTheirNamespace, TestOneOfThreeInstancesDiesUnderLoad,
		TestBodiesStreamBothWays, TestAnUnreadBodyIsNeverTakenForARequest, TestServerSentEvents, TestWebSockets,
		TestTimeoutReplacesAHungInstance, TestARequestIsNeverSentTwice,
		TestTriggersThatCannotServeSayWhy, TestWeights, TestHeaders, TestSpansAndFissionsMetrics,
		TestNodeForms, TestPythonForms, TestGoForms, TestBuildsThatFailSayWhy, TestStoredArchives, TestExamples,
		TestEveryLanguageReadsAndAnswers, TestPHPForms, TestRubyForms, TestPHPAndRubyExamples,
		TestLogsTellStreamsApartAndSayWhatWentWrong, TestLogsCanBeFollowedAndResumed,
		TestAPlanBoundsCalls, TestSuspendResumeAndChangePlan, TestTheQuotaOfPods, TestASuspendedTenantHasNoInstancePoolOrBuild,
		TestAPrivateFunctionTakesItsTenantsCredentials, TestATriggerCanAskForCredentials,
		TestRecordsAreTheOperatorsAlone, TestMetricsNameTenantsOnlyToATokenForThem,
		TestVariablesThatAreReadAtTheStart, TestFilesInTmpCountAsMemory,
		TestATickIsRecordedWhileItsFunctionRuns, TestAnInstanceFinishesItsBackgroundWork, TestAMessageThatCrashesItsFunctionIsADeadLetter,
	} {
		t.Run(nameOf(scenario), scenario)
	}
}

func TestClusterScenariosOneByOne(t *testing.T) {
	for _, scenario := range []func(*testing.T){
		TestLabelOnAndOff, TestOnceOnly, TestPools, TestRetainPods, TestNewDeploy, TestACrashFailsOnlyItsOwnCall, TestAFunctionThatCannotLoad,
		TestTriggerForms, TestTwoTenantsWantOneRoute, TestInternalRoutes, TestLogsHaveEveryLineForTheirTenantOnly, TestBadPlansLeaveTheLastGoodOnes, TestLintingAnArchive,
		TestARateHoldsForAllRoutersTogether,
	} {
		t.Run(nameOf(scenario), func(t *testing.T) { t.Run("alone", scenario) }) // which ends only when a parallel one has
	}
}

// These run at the end, beside the parallel tests that are only for a cluster.

func TestClusterAScriptForFissionsGoBuilder(t *testing.T) { TestAScriptForFissionsGoBuilder(t) }
func TestClusterIsolationMatrix(t *testing.T)             { TestTwoTenantsAreKeptApart(t) }
func TestClusterQueueTriggers(t *testing.T)               { TestQueueTriggersOnBothBrokers(t) }
func TestClusterWatchOfPods(t *testing.T)                 { TestWatchOfPods(t) }
