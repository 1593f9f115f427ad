//go:build cluster

package e2e

import "testing"

func TestClusterLanguages(t *testing.T) {
	for _, scenario := range []func(*testing.T){TestEveryLanguageReadsAndAnswers, TestPHPForms, TestRubyForms, TestPHPAndRubyExamples} {
		t.Run(nameOf(scenario), scenario)
	}
}
