package e2e

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"testing"

	"github.com/tenon-faas/tenon/internal/record/usage"
	"github.com/tenon-faas/tenon/test/testenv"
)

const spinsAfterItsAnswerPy = `
import threading

def spin():
    while True:
        pass

def main(event, context):
    threading.Thread(target=spin, daemon=True).start()
    return "answered"`

const failsToLoadPy = `
import time

began = time.process_time()
while time.process_time() - began < 0.1:
    pass
raise ValueError("no")`

func TestCPUAfterAnAnswerIsBilledAndStoppedByTheCap(t *testing.T) {
	t.Parallel()
	s := shared(t)
	ns := s.tenantOnPlan(t, object{
		"from": "team", "monthly": object{"cpuSeconds": 1}, "prices": object{"currency": "EUR", "cpuSecond": 0.5},
	})
	ns.deploy(function{name: "a-failure", language: python, entry: "main.main", code: failsToLoadPy})
	ns.deploy(function{name: "spinner", language: python, entry: "main.main", code: spinsAfterItsAnswerPy})
	ns.get("/a-failure").want(t, 500)
	ns.get("/spinner").want(t, 200, "answered")

	// No further call is made, so only the thread can reach the cap.
	ns.awaitCounted(0)
	ns.await("/spinner", 403, "monthly.cpuSeconds is 1")

	var report usage.Report
	series := fmt.Sprintf(`tenon_function_cpu_seconds_total{function_name="spinner",function_namespace=%q}`, ns.name)
	testenv.Eventually(t, func() (err error) {
		report, err = ns.usageAt(s.controller(t), "&sort=cpu")
		if err = cmp.Or(err, same("rows", len(report.Rows), 2)); err != nil {
			return err
		}
		return same("usage has what the metric has", math.Abs(report.Rows[0].CPUSeconds-s.metric(t, series)) < 1e-6, true)
	})
	spinner, failure := report.Rows[0], report.Rows[1]
	equal(t, "functions and calls", fmt.Sprint(spinner.Function, spinner.Calls, failure.Function, failure.Calls), "spinner1a-failure0")
	equal(t, fmt.Sprintf("the failed load counts in %+v", failure), failure.CPUSeconds >= 0.05, true)
	equal(t, fmt.Sprintf("the cap was used up in %+v", report.Total), report.Total.CPUSeconds() >= 1, true)
	equal(t, fmt.Sprintf("the cost is by CPU in %+v", spinner), math.Abs(spinner.Cost-spinner.CPUSeconds/2) < 1e-6, true)

	listed := s.runTenonAtController(t, 0, "usage", "--from", "1d", "--per", "tenant", "--sort", "cpu")
	withCPU := regexp.MustCompile(ns.name + ` - \S+ 1 0 \d \S+ \S+ [1-9]\d*\.\d{3} \d+ \S+ EUR`)
	equal(t, "the tenant's CPU is in\n"+listed, withCPU.MatchString(words(listed)), true)
}
