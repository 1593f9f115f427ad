package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/test/testenv"
)

// form is one way to write a function, and what a call to it must give. The call
// is a POST of {"n":1} to /sub?t=1&t=2.
type form struct {
	name, entry string
	code        string
	zip         files
	status      int
	// want is in the body, or in the headers as "Name: value".
	want []string
}

func checkForms(t *testing.T, ns *testNamespace, language string, forms []form) {
	t.Helper()
	for i, f := range forms {
		t.Run(f.name, func(t *testing.T) {
			ns := ns.in(t)
			name := fmt.Sprint(language, i)
			if f.zip != nil {
				f.code = string(testenv.Zip(t, f.zip))
			}
			ns.deploy(function{
				name: name, language: language, code: f.code, entry: f.entry, spec: func(f *functionSpec) { f.IdleTimeout = new(0) },
			})
			a := ns.do("POST", "/"+name+"/sub?t=1&t=2", strings.NewReader(`{"n":1}`),
				"Content-Type", "application/json", "Accept", "text/plain", "X-Auth-Token", ns.token())
			var headers strings.Builder
			_ = a.header.Write(&headers)
			a.body = headers.String() + a.body
			a.want(t, f.status, f.want...)
			omits(t, a.body, "/opt/tenon")
		})
	}
}

func inUTF16(text string) string {
	out := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(text)) {
		out = append(out, byte(unit), byte(unit>>8))
	}
	return string(out)
}

func containing(texts ...string) []string { return texts }

func TestNodeForms(t *testing.T) {
	t.Parallel()
	const esm = `import os from "node:os"; export default async () => ({ status: 200, body: "esm " + typeof os.cpus });`
	checkForms(t, sharedPlain(t).tenant(t), node, []form{
		{name: "Express's request", status: 201,
			want: containing(`["POST","/sub",["1","2"],1,"application/json"]`, "X-A: b", "Content-Type: application/json"), code: `
			module.exports = async ({ request: r }) =>
				({ status: 201, headers: { "X-A": "b" }, body: [r.method, r.path, r.query.t, r.body.n, r.get("Content-Type")] });`},
		{name: "callback", status: 202, want: containing("later", "X-A: b"),
			code: `module.exports = (ctx, callback) => setImmediate(callback, 202, "later", { "X-A": "b" });`},
		{name: "Express's response", status: 418, want: containing(`{"tea":true}`),
			code: `module.exports = (ctx) => { ctx.response.status(418).json({ tea: true }); };`},
		{name: "redirect", status: 302, want: containing("Location: /caf%C3%A9"),
			code: `module.exports = (ctx) => ctx.response.redirect("/café");`},
		{name: "two cookies", status: 200, want: containing("Set-Cookie: a=1", "Set-Cookie: b=2"),
			code: `module.exports = () => ({ status: 200, headers: { "Set-Cookie": ["a=1", "b=2"] } });`},
		{name: "ES module", status: 200, want: containing("esm function"), code: esm},
		{name: "top-level await", status: 200, want: containing("esm function"), code: "await null;\n" + esm},
		{name: "the console's main", entry: "main", status: 200, want: containing("named"),
			code: `exports.main = async () => ({ status: 200, body: "named" });`},
		{name: "main falls back to the default", entry: "main", status: 200, want: containing("default"), code: says("default")},
		{name: "BOM and CRLF", status: 200, want: containing("windows"), code: "\uFEFF// one\r\n" + says("windows") + "\r\n"},
		{name: "UTF-16", status: 200, want: containing("zoë"), code: inUTF16(says("zoë"))},
		{name: "a zip with a library", status: 200, want: containing("lib dep"), zip: files{
			"index.js":                  `module.exports = () => ({ status: 200, body: require("./lib.js") + " " + require("dep") });`,
			"lib.js":                    `module.exports = "lib";`,
			"node_modules/dep/index.js": `module.exports = "dep";`, "node_modules/.bin/dep@": "../dep/index.js",
		}},
		{name: "file.export", entry: "src/api.handler", status: 200, want: containing("deep"),
			zip: files{"src/api.mjs": `export const handler = () => ({ status: 200, body: "deep" });`}},
		{name: "package.json's main", status: 200, want: containing("esm"),
			zip: files{"package.json": `{"type":"module","main":"app.js"}`, "app.js": esm, "index.js": "throw 1"}},
		{name: "a folder zipped on macOS", entry: "hello", status: 200, want: containing("mac"),
			zip: files{"hello/hello.js": says("mac"), "__MACOSX/hello/._hello.js": "x", ".DS_Store": "x"}},
		{name: "a folder zipped on Windows", status: 200, want: containing("win"),
			zip: files{`app\index.js`: `module.exports = require("./lib/a.js");`, `app\lib\a.js`: says("win")}},
		{name: "a throw", status: 500, want: containing("Internal server error"),
			code: `module.exports = async () => { throw new Error("x"); };`},
		{name: "no result", status: 500, code: `module.exports = async () => {};`},
		{name: "a wrong entry point", entry: "absent.run", status: 500, want: containing("index.js, lib.js"),
			zip: files{"index.js": "", "lib.js": ""}},
		{name: "a wrong export", entry: "main.absent", status: 500, want: containing(`no function "absent"; it exports: present`),
			code: `exports.present = () => {};`},
		{name: "a syntax error", status: 500, want: containing("main.js:3", "SyntaxError"), code: "//\n//\nmodule.exports = (;\n"},
		{name: "a syntax error in an ES module", status: 500, want: containing("main.js:3", "SyntaxError"),
			code: "import 'node:os';\n//\nexport default (;\n"},
		{name: "a syntax error in an imported module", status: 500, want: containing("lib.mjs:2", "SyntaxError"),
			zip: files{"index.mjs": "import './lib.mjs';", "lib.mjs": "\nlet let;"}},
		{name: "a missing module", status: 500, want: containing("Cannot find module 'left-pad'"), code: `require("left-pad");`},
		{name: "an exit while loading", status: 500, want: containing("exited with status 7 while loading", "last words"),
			code: `console.error("last words"); process.exit(7);`},
		{name: "a zip that escapes", status: 500, want: containing("lies outside it"), zip: files{"../index.js": ""}},
	})
}

var plainPythonForms = []form{
	{name: "no arguments", status: 200, want: containing("plain", "Content-Type: text/html"), code: "def main(): return 'plain'"},
	{name: "a tuple", status: 201, want: containing("made", "X-A: b"), code: "def main(): return 'made', 201, {'X-A': 'b'}"},
	{name: "a generator", status: 200, want: containing("abc"), code: "def main(): yield from 'abc'"},
	{name: "event and context", entry: "main.main", status: 200, want: containing(
		`["POST", "/sub", "1", ["1", "2"], "application/json", "{\"n\":1}", "python3"]`, "Content-Type: application/json"), code: `
def main(event, context):
    return [event["method"], event.path, event.query["t"], event.query_all["t"],
            event.headers["Content-Type"], event.body, context.function_name]`},
	{name: "the event as JSON", status: 200, want: containing(`"method": "POST"`), code: "async def main(event, context): return event"},
	{name: "bytes", status: 200, want: containing("{\"n\":1}\xff"), code: "def main(event, context): return event.raw_body + b'\\xff'"},
	{name: "what was opened at import", status: 200, want: containing("[2]"),
		code: "import sqlite3\ndb = sqlite3.connect(':memory:')\ndef main(): return list(db.execute('select 2').fetchone())"},
	{name: "a raise", status: 500, code: "def main(): raise ValueError()"},
	{name: "a line break in a header", status: 500, code: "def main(): return 'x', {'A': 'b\\r\\nC: d'}"},
	{name: "sys.exit", status: 500, want: containing("exited with status 5"), code: "import sys\ndef main(): sys.exit(5)"},
}

func TestPythonForms(t *testing.T) {
	t.Parallel()
	needFlask(t)
	const hello = "def main(): return 'found'\n"
	checkForms(t, sharedPlain(t).tenant(t), python, append(plainPythonForms[:len(plainPythonForms):len(plainPythonForms)], []form{
		{name: "Flask's request", status: 200, want: containing(`["POST","/sub",["1","2"],1]`), code: `
from flask import current_app, request
log = current_app.logger
def main():
    log.info("called")
    return [request.method, request.path, request.args.getlist("t"), request.get_json()["n"]]`},
		{name: "Flask, imported late", status: 302, want: containing("Location: /there"),
			code: "def main():\n    import flask\n    return flask.redirect('/there')"},
		{name: "abort", status: 403, code: "import flask\ndef main(): flask.abort(403)"},
		{name: "a function's name alone", entry: "run", status: 200, want: containing("ran"), code: "def run(): return 'ran'"},
		{name: "one file is any module", entry: "whatever.main", status: 200, want: containing("found"), code: hello},
		{name: "BOM and CRLF", status: 200, want: containing("windows"), code: "\uFEFFdef main():\r\n    return 'windows'\r\n"},
		{name: "UTF-16", status: 200, want: containing("zoë"), code: inUTF16("def main(): return 'zoë'")},
		{name: "a zip with data and a tool", entry: "app.handler", status: 200, want: containing("lib data tool"), zip: files{
			"app.py": "import lib, subprocess\n" +
				"def handler(): return ' '.join([lib.NAME, open('data.txt').read(), subprocess.getoutput('./tool')])",
			"lib.py": "NAME = 'lib'", "data.txt": "data", "tool*": "#!/bin/sh\necho tool",
		}},
		{name: "a package at the top", entry: "pkg.api.main", status: 200, want: containing("found"),
			zip: files{"pkg/__init__.py": "", "pkg/api.py": "from .impl import main", "pkg/impl.py": hello}},
		{name: "a folder named like its module", entry: "main.main", status: 200, want: containing("found"),
			zip: files{"main/main.py": hello}},
		{name: "a module named like a standard one", entry: "random.main", status: 200, want: containing("found"),
			zip: files{"random.py": hello}},
		{name: "a wrong module", entry: "absent.main", status: 500, want: containing("app.py, lib/x.py"),
			zip: files{"app.py": "", "lib/x.py": ""}},
		{name: "a wrong function", status: 500, want: containing("no function 'main'; it defines: handler"), code: "def handler(): pass"},
		{name: "a failing import", status: 500, want: containing("line 2", "No module named 'absent'"), code: "\nimport absent"},
	}...))
}

// A virtual environment has no Flask, and shows that its own packages are found.
func TestPythonWithoutFlask(t *testing.T) {
	t.Parallel()
	venv := filepath.Join(tempDir(t), "venv")
	testenv.Must(t, exec.Command(testenv.Program(t, "python3"), "-m", "venv", "--without-pip", venv).Run())
	sites, err := filepath.Glob(filepath.Join(venv, "lib", "python*", "site-packages"))
	testenv.Must(t, err)
	testenv.Must(t, os.WriteFile(filepath.Join(sites[0], "installed.py"), []byte("def main(): return 'from the venv'"), 0o644))
	s := (&server{environ: []string{"PATH=" + filepath.Join(venv, "bin") + ":" + os.Getenv("PATH")}}).start(t)
	checkForms(t, s.tenant(t), python, append(plainPythonForms[:len(plainPythonForms):len(plainPythonForms)],
		form{name: "an installed package", status: 200, want: containing("from the venv"), code: "from installed import main"}))
}

func TestGoForms(t *testing.T) {
	t.Parallel()
	ns := sharedPlain(t).tenant(t)
	ns.deploy(function{name: "forms", language: golang, code: string(testenv.Zip(t, files{
		"project/go.mod": "\uFEFFmodule example.com/forms\r\n\r\ngo 1.12\r\n",
		"project/handlers.go": `package main
			import ("context"; "fmt"; "net/http"; "example.com/forms/words")
			func main() {}
			func Handler(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, words.Plain, " ", r.URL) }
			func WithContext(ctx context.Context, w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "context ", ctx.Err()) }
			var Func http.HandlerFunc = Handler
			var Interface http.Handler
			var Mux = http.NewServeMux()
			func init() { Interface = Func; Mux.Handle("/", Func) }
			func Panics(http.ResponseWriter, *http.Request) { panic("oh") }
			func Helper() int { return 1 }`,
		"project/other_windows.go": "package main\nfunc OnlyThere() {}",
		"project/words/words.go":   "package words\nconst Plain = \"plain\"",
	}))})
	for i, tt := range []struct {
		entry  string
		status int
		want   string
	}{
		{"", 200, "plain /sub?t=1"}, {"WithContext", 200, "context <nil>"},
		{"Func", 200, "plain"}, {"Interface", 200, "plain"}, {"Mux", 200, "plain"},
		{"Panics", 500, "Internal server error"},
		{"Helper", 500, "the handlers found are: [Func, Handler, Interface, Mux, Panics, WithContext]"},
	} {
		name := fmt.Sprint("f", i)
		ns.deploy(function{name: name, code: says("unused"), entry: tt.entry, spec: func(f *functionSpec) {
			f.Environment.Name = golang
			f.Package.PackageRef.Name = "forms"
		}})
		if err := ns.getAsOperator("/"+name+"/sub?t=1").is(tt.status, tt.want); err != nil {
			t.Errorf("the entry point %q: %v", tt.entry, err)
		}
	}

	ns.deploy(function{name: "unbuilt", code: goSays("x"), spec: func(f *functionSpec) { f.Environment.Name = golang }})
	ns.getAsOperator("/unbuilt").want(t, 500, "put the Go source in the Package's spec.source")
}

func TestAnUnknownImage(t *testing.T) {
	t.Parallel()
	ns := sharedPlain(t).tenant(t)
	ns.deploy(function{name: "f", code: "x", env: func(e *fissionv1.EnvironmentSpec) { e.Runtime.Image = "example.com/custom:1" }})
	ns.getAsOperator("/f").want(t, 500, `cannot run the image "example.com/custom:1"`, "ghcr.io/fission/python-env")
	ns.awaitEvent("ImageNotSupported")
}

func TestFissionsFastAPIImage(t *testing.T) {
	t.Parallel()
	if exec.Command(testenv.Program(t, "python3"), "-I", "-c", "import fastapi").Run() != nil {
		testenv.Missing(t, "FastAPI")
	}
	ns := sharedPlain(t).tenant(t)
	ns.deploy(function{
		name: "f", language: python, source: true, env: func(e *fissionv1.EnvironmentSpec) {
			e.Runtime.Image = "ghcr.io/fission/python-fastapi-env"
		},
		code: "import fastapi\nasync def main(r): return fastapi.Response(await r.body() + r.url.path.encode(), 201)",
	})
	ns.do("POST", "/f/sub", strings.NewReader("sent to ")).want(t, 201, "sent to /sub")
}
