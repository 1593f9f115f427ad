//go:build cluster

package e2e

import (
	"os"
	"reflect"
	"runtime"
	"strings"
	"testing"
)

// A scenario is a test of `tenon serve` that a cluster must pass too. By default a cluster runs only those that reach
// code which `tenon serve` does not have. `make test-cluster ALL=1` adds those in which the backend plays no part.
type scenario = func(*testing.T)

func runsAllScenarios() bool { return os.Getenv("TENON_TEST_ALL_SCENARIOS") == "1" }

func nameOf(test scenario) string {
	_, name, _ := strings.Cut(runtime.FuncForPC(reflect.ValueOf(test).Pointer()).Name(), "e2e.")
	return strings.TrimPrefix(name, "Test")
}

// These run at the end, beside the parallel tests that are only for a cluster.
func TestClusterScenariosSideBySide(t *testing.T) {
	t.Parallel()
	scenarios := []scenario{
		// Instances are pods, behind an agent. The slowest come first.
		TestUpdateUnderLoad, TestANamespaceMadeAgainInheritsNothing, TestTheQuotaOfPods, TestWebSockets,
		TestBodiesStreamBothWays, TestEveryLanguageReadsAndAnswers, TestSecretsAndConfigMaps,
		TestVariablesAreSetBeforeImport, TestVariablesThatAreReadAtTheStart, TestOneOfThreeInstancesDiesUnderLoad,
		TestAnUnreadBodyIsNeverTakenForARequest, TestServerSentEvents, TestTimeoutReplacesAHungInstance,
		TestARequestIsNeverSentTwice, TestFilesInTmpCountAsMemory, TestAnInstanceFinishesItsBackgroundWork,
		TestBuildsThatFailSayWhy, TestAScriptForFissionsGoBuilder, TestLogsTellStreamsApartAndSayWhatWentWrong,
		TestLogsCanBeFollowedAndResumed, TestASuspendedTenantHasNoInstancePoolOrBuild, TestTwoTenantsAreKeptApart,
		TestWatchOfPods,

		// The routers, the leader and storage are separate processes.
		TestAFailedTenantSaysWhyAndRecovers, TestHeaders, TestSpansAndFissionsMetrics, TestStoredArchives,
		TestAPlanBoundsCalls, TestSuspendResumeAndChangePlan, TestAPrivateFunctionTakesItsTenantsCredentials,
		TestRecordsAreTheOperatorsAlone, TestMetricsNameTenantsOnlyToATokenForThem,
		TestATickIsRecordedWhileItsFunctionRuns, TestQueueTriggersOnBothBrokers,
		TestAMessageThatCrashesItsFunctionIsADeadLetter, TestUsageCountsWhatReachedAFunction,
		TestTimersAndTheConsoleAreMetered, TestAMonthlyCapRefusesCallsUntilThePlanIsRaised,
		TestAStoredCallArrivesAsADirectOneWould, TestEachFunctionHasAHost,
		TestAModestTenantGoesOnBesideOneThatTakesAllItCan,
	}
	if runsAllScenarios() {
		scenarios = append(scenarios,
			TestObjectsInAnyOrder, TestReferencesStayInTheirNamespace, TestTriggersThatCannotServeSayWhy, TestWeights,
			TestNodeForms, TestPythonForms, TestGoForms, TestPHPForms, TestRubyForms, TestExamples, TestPHPAndRubyExamples,
			TestATriggerCanAskForCredentials, TestConsoleRefusesWhatIsInvalid, TestConsoleBesideKubectl, TestConsoleBuildsGo,
			TestConsoleHoldsToTheRestOfThePlan, TestConsolePassesOnTheRoutersRefusals,
			TestAStoredCallIsRetriedAndThenADeadLetter, TestWebKeepsItsCookieToItself, TestWebOnlyASignInMakesATenant,
			TestPrefixRoutesKeepOffCookiesAndClaimedHosts, TestStrangersStoreCallsOnlyByLeaveAndWithinAShare,
			TestConsoleKeepsOldCodePrivateWhenTheBuildFails, TestAStrangersStoredCallRunsNoCodeThatIsPrivate,
			TestConsoleHoldsATenantToItsRate, TestCLIDeploysFolders, TestATriggersPathReachesItsFunctionAsSent,
		)
	}
	for _, test := range scenarios {
		t.Run(nameOf(test), test)
	}
}

// The console has two replicas, its own permissions, and Kubernetes' quotas.
func TestClusterConsoleScenarios(t *testing.T) {
	for _, test := range []scenario{
		TestConsoleQuotas, TestConsoleLifeOfAFunction, TestConsoleCalls, TestConsoleArchivesAndRevisions,
		TestConsoleUpdatesUnderLoad, TestConsoleRaces, TestConsoleSettingsAndSecrets, TestConsoleSignIn,
		TestConsoleProviders, TestConsoleAPIKeys, TestConsoleKeepsTenantsApart, TestConsoleSchedules, TestTimeToLive,
		TestConsoleOfASuspendedTenant, TestConsoleShowsATenantItsOwnUsage, TestAuditTellsWhoChangedWhat,
		TestStoredCallsAtTheConsole, TestWebOperatorSteersTenants, TestWebSignOutEndsTheSessionAndItsStreams,
		TestOnlyASignInBringsBackADeletedTenantAndWithItsSuspension, TestAnImportBringsBackNoRevokedCredential,
		TestTheStorageQuota, TestConsoleShowsStrangersNoPrivateCodeDuringUpdates,
		TestConsoleKeepsPrivateCodeFromAStrangerWhoWaits, TestConsoleEndsTheStreamsOfADeadCredential,
		TestCLIFromLoginToDelete, consoleRights, someoneElsesQuota, variablesForOtherImages,
	} {
		t.Run(nameOf(test), test)
	}
}

// These count the whole installation's instances or metrics, or change what all tenants share.
func TestClusterScenariosOneByOne(t *testing.T) {
	scenarios := []scenario{
		TestConcurrencyAndRequestsPerPod, TestLabelOnAndOff, TestOnceOnly, TestPools, TestNewDeploy,
		TestACrashFailsOnlyItsOwnCall, TestAFunctionThatCannotLoad, TestTwoTenantsWantOneRoute, TestInternalRoutes,
		TestLogsHaveEveryLineForTheirTenantOnly, TestBadPlansLeaveTheLastGoodOnes, TestLintingAnArchive,
		TestARateHoldsForAllRoutersTogether,
	}
	if runsAllScenarios() {
		scenarios = append(scenarios, TestRetainPods, TestConsoleLeavesNoInstance)
	}
	for _, test := range scenarios {
		// The outer subtest ends only when the scenario has, also if the scenario calls t.Parallel.
		t.Run(nameOf(test), func(t *testing.T) { t.Run("alone", test) })
	}
}
