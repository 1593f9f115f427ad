package e2e

import (
	"strings"
	"testing"

	"github.com/tenon-faas/tenon/test/testenv"
)

func TestExamples(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "node")
	testenv.Program(t, "python3")
	ns := sharedPlain(t).tenant(t)
	ns.srv.kubectl(t, "apply", "-n", ns.name, "-f", "../../examples/python", "-f", "../../examples/nodejs")
	ns.await("/greet/Zo%C3%AB", 200, `"Hello, Zo\u00eb!"`)
	equal(t, "ticks", strings.Count(ns.get("/clock").want(t, 200).body, "data: "), 5)
}

func TestPHPAndRubyExamples(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "php")
	testenv.Program(t, "ruby")
	ns := sharedPlain(t).tenant(t)
	ns.srv.kubectl(t, "apply", "-n", ns.name, "-f", "../../examples/php", "-f", "../../examples/ruby")
	for path, want := range map[string]string{"/checksum": `{"bytes":9,"sha256":"`, "/words?top=1": `{"words":{"to":2}}`} {
		testenv.Eventually(t, func() error { return ns.do("POST", path, strings.NewReader("To be, to")).is(200, want) })
	}
}
