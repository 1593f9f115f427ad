package e2e

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/tenon-faas/tenon/test/testenv"
)

func TestEachLanguageSeesItsRealURL(t *testing.T) {
	t.Parallel()
	s := startPlain(t, "--domain", "fn.example", "--router-url", "https://api.example")
	for language, f := range map[string]struct{ program, code string }{
		"nodejs": {"node",
			`module.exports = async ({ request: r }) => ({ status: 200, body: r.protocol + "://" + r.get("host") + r.url });`},
		"python": {"python3", "from flask import request\ndef main(): return request.url"},
		"php":    {"php", `<?php function handler($c) { $c["response"]->getBody()->write((string) $c["request"]->getUri()); }`},
		"ruby":   {"ruby", "def handler(context) = context.request.url"},
	} {
		t.Run(language, func(t *testing.T) {
			testenv.Program(t, f.program)
			if language == "python" && exec.Command("python3", "-I", "-c", "import flask").Run() != nil {
				testenv.Missing(t, "Flask")
			}
			u := s.user(t)
			own := u.addFunction("f", language, f.code, object{"public": true})["app_url"].(string)
			equal(t, "app_url", own, "https://f-fn"+strings.TrimPrefix(u.name, "fission-")+".fn.example")
			equal(t, "the URL", u.app("f", "/a/b?c=d").want(t, 200).body, own+"/a/b?c=d")
		})
	}
}
