package agent_test

import (
	"testing"

	"github.com/tenon-faas/tenon/internal/instance/agent/link"
	"github.com/tenon-faas/tenon/internal/instance/runtimes"
	"github.com/tenon-faas/tenon/internal/store/unzip"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestAPooledInterpreterIsReplacedForVariablesThatItReadsAtItsStart(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "node")
	p, ended := newBuiltinPod(t, runtimes.NodeJS)
	if reply := p.ask(link.Enrol); reply.Error != "" {
		t.Fatalf("enrolment gave %+v", reply)
	}
	code := link.Code{Name: "deployarchive", Entrypoint: "main", Env: map[string]string{"NODE_OPTIONS": "--require ./first.js"}}
	code.Layout = unzip.Layout{FileName: "main.js"}
	source := testenv.Zip(t, map[string]string{
		"first.js": `globalThis.first = "preloaded"`, "main.js": `module.exports = () => String(globalThis.first)`,
	})
	if reply := p.load(code, string(source)); reply.Error != "" {
		t.Fatalf("the load gave %+v", reply)
	}
	if got, err := p.dial().call(0, "").answer(); got != "preloaded" || err != nil {
		t.Errorf("a call gave %q, %v", got, err)
	}
	p.ask(link.Drain)
	receive(t, ended, "the runtime's end")
}
