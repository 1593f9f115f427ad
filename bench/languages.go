package main

import (
	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/instance/runtimes"
)

// language is a runtime, and a minimal function for it.
type language struct{ name, image, code string }

func nodeJS() language {
	return language{
		"Node.js", "ghcr.io/fission/node-env", `module.exports = async () => ({ status: 200, body: "hello" });`,
	}
}

func python() language {
	return language{"Python", "ghcr.io/fission/python-env", "def main():\n    return 'hello'\n"}
}

// builtIn returns a built-in runtime, with a function in the console's form.
func builtIn(runtime runtimes.Language) language {
	l := map[runtimes.Language]language{
		runtimes.Python: {name: "Python", code: "def main(event, context):\n    return 'hello'\n"},
		runtimes.Ruby:   {name: "Ruby", code: "def handler(event, context)\n  'hello'\nend\n"},
		runtimes.NodeJS: nodeJS(),
		runtimes.PHP:    {name: "PHP", code: "<?php\nfunction handler($event, $context) { return 'hello'; }\n"},
		runtimes.Go: {name: "Go", code: `package hello

import "net/http"

func Handler(w http.ResponseWriter, _ *http.Request) { w.Write([]byte("hello")) }
`},
	}[runtime]
	l.image = runtime.Image()
	return l
}

// inline returns the function's code as a Package holds it.
func (l language) inline() fissionv1.Archive {
	return fissionv1.Archive{Type: "literal", Literal: []byte(l.code)}
}
