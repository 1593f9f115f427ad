package e2e

import (
	"fmt"
	"strings"
	"testing"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/test/testenv"
)

func withVariables(variables string) func(*fissionv1.EnvironmentSpec) {
	return func(e *fissionv1.EnvironmentSpec) { e.Runtime.Container = raw(`{"env":[` + variables + `]}`) }
}

// Each function answers with the hour that the epoch had, and what a file that its variables name has set.
func TestVariablesThatAreReadAtTheStart(t *testing.T) {
	t.Parallel()
	zip := func(content files) string { return string(testenv.Zip(t, content)) }
	for _, tt := range []struct {
		function
		variable, value string
	}{
		{function{language: python, code: zip(files{
			"lib/early.py": "WORD = 'early'",
			"main.py":      "import time, early\ndef main(event): return f'{time.localtime(0).tm_hour} {early.WORD}'",
		})}, "PYTHONPATH", "lib"},
		{function{language: node, entry: "main", code: zip(files{
			"early.js": `globalThis.word = "early";`,
			"main.js":  "module.exports = () => `${new Date(0).getHours()} ${word}`;",
		})}, "NODE_OPTIONS", "--require ./early.js"},
		{function{language: ruby, code: zip(files{
			"early.rb": "WORD = 'early'",
			"main.rb":  `def handler = "#{Time.at(0).hour} #{WORD}"`,
		})}, "RUBYOPT", "-r./early"},
		{function{language: php, code: `<?php function handler() { return date("G ", 0) . getenv("WORD"); }`}, "WORD", "early"},
		{function{language: golang, code: `package main
			import ("fmt"; "net/http"; "os"; "time")
			var word = os.Getenv("WORD")
			func Handler(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, time.Unix(0, 0).Hour(), " ", word) }`,
		}, "WORD", "early"},
	} {
		t.Run(tt.language, func(t *testing.T) {
			t.Parallel()
			ns := sharedPlain(t).tenant(t)
			tt.name = "f"
			zone := "Asia/Tokyo"
			if onCluster && (tt.language == python || tt.language == ruby) {
				zone = "JST-9" // these two take named zones from the image, and a test cluster's may have none
			}
			tt.env = withVariables(fmt.Sprintf(`{"name":"TZ","value":%q},{"name":%q,"value":%q}`, zone, tt.variable, tt.value))
			ns.deploy(tt.function)
			ns.get("/f").want(t, 200, "9 early")
		})
	}
}

func TestFilesInTmpCountAsMemory(t *testing.T) {
	t.Parallel()
	ns := sharedPlain(t).tenant(t)
	ns.deploy(function{
		name: "f", language: python,
		env: func(e *fissionv1.EnvironmentSpec) { e.Resources = raw(`{"limits":{"memory":"192Mi"}}`) },
		code: `
import time
def main(event):
    mebibytes = int(event.query["n"])
    with open("/tmp/file", "wb") as file:
        for _ in range(mebibytes):
            file.write(bytes(1 << 20))
    if mebibytes > 192:
        time.sleep(600)  # Until the instance is ended.
    return "written"`,
	})
	ns.get("/f?n=32").want(t, 200, "written")
	ns.get("/f?n=240").want(t, 500, "memory")
}

// The greedy tenants take every slot of a server on two cores.
func TestABuildDoesNotWaitForOtherTenantsLongOnes(t *testing.T) {
	t.Parallel()
	s := (&server{environ: []string{"GOMAXPROCS=2"}}).start(t)
	build := func(script string) *testNamespace {
		ns := s.tenant(t)
		source := testenv.Zip(t, files{"index.js": says("built"), "build.sh": script})
		ns.deploy(function{name: "f", source: true, env: buildCommand("sh build.sh"), code: string(source)})
		return ns
	}
	var greedy []*testNamespace
	for range 4 {
		greedy = append(greedy, build("echo sleeping; sleep 600"))
		greedy[len(greedy)-1].awaitBuildLog("f", "sleeping") // so the first two have the protected slots
	}
	modest := build("build")
	modest.awaitBuild("f", "succeeded")
	modest.await("/f", 200, "built")

	greedy[2].awaitBuildLog("f", "made way for another tenant's")
	oldest := &fissionv1.Package{ObjectMeta: greedy[0].meta("f")}
	testenv.Must(t, greedy[0].read(oldest))
	equal(t, "starts of the oldest build", strings.Count(oldest.Status.BuildLog, "sleeping"), 1)
}
