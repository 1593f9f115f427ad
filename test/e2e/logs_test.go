package e2e

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/record/logs"
	"github.com/tenon-faas/tenon/test/testenv"
)

// logText formats log lines as stream:text, one to a line.
func logText(lines []logs.Line) string {
	var text strings.Builder
	for _, line := range lines {
		fmt.Fprintf(&text, "%s:%s\n", line.Stream, line.Text)
	}
	return text.String()
}

// onlyStream returns the lines of one stream. Lines keep their order only within a stream.
func onlyStream(lines []logs.Line, stream string) []logs.Line {
	return slices.DeleteFunc(slices.Clone(lines), func(line logs.Line) bool { return line.Stream != stream })
}

// awaitLog returns a function's newest lines, once their logText has each of the texts.
func (u *user) awaitLog(function string, texts ...string) []logs.Line {
	u.t.Helper()
	return u.awaitLogOf(function, "", texts...)
}

// awaitLogOf is awaitLog for the lines of one call.
func (u *user) awaitLogOf(function, requestID string, texts ...string) []logs.Line {
	u.t.Helper()
	var log struct{ Lines []logs.Line }
	testenv.Eventually(u.t, func() error {
		a := u.api("GET", "/functions/"+function+"/logs?limit=10000&request_id="+url.QueryEscape(requestID), nil)
		return cmp.Or(a.is(200), json.Unmarshal([]byte(a.body), &log), lacks(logText(log.Lines), texts...))
	})
	return log.Lines
}

// numberedLog is the logText of printer.js, once it has printed count numbered lines.
func numberedLog(prefix string, count int) string {
	var text strings.Builder
	text.WriteString("stdout:imported\n")
	for i := range count {
		fmt.Fprintf(&text, "stdout:%s %d\n", prefix, i)
	}
	return text.String()
}

func (ns *testNamespace) deployPrinter(spec func(*fissionv1.FunctionSpec)) {
	ns.t.Helper()
	ns.deploy(function{name: "f", code: testdata(ns.t, "printer.js"), spec: spec})
}

func TestLogsHaveEveryLineForTheirTenantOnly(t *testing.T) {
	t.Parallel()
	s := alonePlain(t)
	u, other := s.user(t), s.user(t)
	u.deployPrinter(func(f *fissionv1.FunctionSpec) { f.RequestsPerPod = 100 })
	other.deployPrinter(nil)
	for i := range 200 {
		u.get(fmt.Sprint("/f?out=call+", i)).want(t, 200)
	}
	u.patch(&fissionv1.Function{ObjectMeta: u.meta("f")}, `{"spec":{"idletimeout":1}}`)
	s.awaitMetric(t, "tenon_instances", 0)
	lines := u.awaitLog("f", "call 199")
	equal(t, "the log after scale to zero", logText(lines), numberedLog("call", 200))
	first, last := lines[0], lines[200]
	equal(t, "the lines have one instance, and their times",
		first.Instance != "" && first.Instance == last.Instance && last.Time.After(first.Time), true)
	equal(t, "the other tenant's log", logText(other.awaitLog("f")), "")

	s.crash(t)
	equal(t, "the log after a restart", logText(u.awaitLog("f")), numberedLog("call", 200))
	u.delete(&fissionv1.Function{ObjectMeta: u.meta("f")})
	u.create(u.objects(function{name: "f"})[2])
	u.await("/f?out=again", 200)
	omits(t, logText(u.awaitLog("f", "stdout:again")), "call")
}

func TestLogsTellStreamsApartAndSayWhatWentWrong(t *testing.T) {
	t.Parallel()
	u := sharedPlain(t).user(t)
	u.deploy(function{name: "f", code: testdata(t, "printer.js"), env: func(e *fissionv1.EnvironmentSpec) {
		e.Resources = raw(`{"limits":{"memory":"128Mi"}}`)
	}})
	failed := u.get("/f?out=plain&err=worried&throw=thrown").want(t, 500).header.Get("X-Fission-Request-ID")
	u.get("/f?err=last+words&exit=3").want(t, 500)
	const exited = "system:the function exited with status 3\n"
	lines := u.awaitLog("f", "stdout:plain\n", "stderr:last words\n", exited)
	contains(t, logText(onlyStream(lines, logs.Stderr)), "stderr:worried\nstderr:Error: thrown\nstderr:    at ")
	omits(t, logText(u.awaitLogOf("f", failed, "stdout:plain\n", "stderr:Error: thrown\n")), "last words", "/opt/tenon")
	u.api("GET", "/functions/f/logs?request_id=a+b", nil).refused(t, 400, "X-Fission-Request-ID")
	if !onCluster { // there, output comes from the kubelet, and may arrive after the news of the exit
		equal(t, "the last line", logText(lines[len(lines)-1:]), exited)
	}
	u.get("/f?eat=1").want(t, 500)
	equal(t, "lines of Tenon's own",
		strings.Count(logText(u.awaitLog("f", "system:the function ran out of memory (its limit is 128 MiB)\n")), "system:"), 2)

	u.deploy(function{name: "broken", language: python, code: "print('no end', end='')\nimport missing\n"})
	u.get("/broken").want(t, 500)
	u.awaitLog("broken", "stdout:no end\n", "system:the function could not be loaded: ", "system:ModuleNotFoundError")
}

func TestLogsOfEachInterpreterComeUnbuffered(t *testing.T) {
	t.Parallel()
	u := sharedPlain(t).user(t)
	for _, f := range []function{
		{language: python, code: "import sys\ndef main() -> str:\n    print('out')\n    print('err', file=sys.stderr)\n    return 'ok'\n"},
		{language: ruby, entry: "handler", code: "def handler\n  puts 'out'\n  warn 'err'\n  'ok'\nend\n"},
		{language: php, code: `<?php file_put_contents('php://stdout', "out\n"); error_log('err'); echo 'ok';`},
	} {
		t.Run(f.language, func(t *testing.T) {
			u := u.in(t)
			f.name = f.language
			u.deploy(f)
			u.get("/"+f.name).want(t, 200, "ok")
			u.awaitLog(f.name, "stdout:out\n", "stderr:err\n")
		})
	}
}

func TestLogsCanBeFollowedAndResumed(t *testing.T) {
	t.Parallel()
	u := shared(t).user(t)
	u.deployPrinter(func(f *fissionv1.FunctionSpec) { f.RequestsPerPod = 100 })
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	var lines []logs.Line
	for cursor := ""; len(lines) <= 30; cursor = lines[len(lines)-1].Cursor {
		response, err := open(ctx, "GET", u.srv.env["TENON_CONSOLE_URL"]+"/console/api/functions/f/logs?follow=true",
			nil, "X-Auth-Token", u.token, "Last-Event-ID", cursor)
		testenv.Must(t, err)
		if cursor == "" {
			u.get("/f?tick=tick").want(t, 200)
		}
		for events, enough := bufio.NewReader(response.Body), len(lines)+10; len(lines) < enough; {
			event, err := events.ReadString('\n')
			testenv.Must(t, err)
			if data, ok := strings.CutPrefix(event, "data: "); ok {
				lines = append(lines, logs.Line{})
				testenv.Must(t, json.Unmarshal([]byte(data), &lines[len(lines)-1]))
			}
		}
		testenv.Must(t, response.Body.Close())
	}
	equal(t, "the lines of four connections", logText(lines), numberedLog("tick", 39))
	u.api("DELETE", "/functions/f", nil).want(t, 200)
}

func TestLogsOfAFloodSayWhatWasDroppedAndSpareTheOthers(t *testing.T) {
	t.Parallel()
	s := shared(t)
	loud, calm := s.user(t), s.user(t)
	loud.deployPrinter(nil)
	calm.deployPrinter(func(f *fissionv1.FunctionSpec) { f.RequestsPerPod = 100 })
	calm.get("/f?out=call+0").want(t, 200)
	loud.get("/f?flood=1").want(t, 200)
	loud.awaitLog("f", "dropped: the instance printed more than 512 KiB a second")
	for i := 1; i < 20; i++ {
		calm.get(fmt.Sprint("/f?out=call+", i)).want(t, 200)
	}
	equal(t, "the other tenant's log", logText(calm.awaitLog("f", "call 19")), numberedLog("call", 20))
	loud.delete(&fissionv1.Function{ObjectMeta: loud.meta("f")})
}
