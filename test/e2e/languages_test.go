package e2e

import (
	"fmt"
	"strings"
	"testing"
)

// Each of these functions answers 201, with what it read of the request in X-Seen, and with the byte ff followed by the
// request's body. It prints X-Seen, with no line break. The entry points are the console's defaults.
var mirrorFunctions = []function{
	{language: python, entry: "main.main", code: `
def main(event, context):
    seen = " ".join([event.method, event.path, event.query["q"], event.headers["X-Name"]])
    print(seen, end="")
    return b"\xff" + event.raw_body, 201, {"X-Seen": seen, "Content-Type": "image/png"}`},
	{language: node, entry: "main", code: `
		module.exports = async ({ request: r }) => {
			const seen = [r.method, r.path, r.query.q, r.get("X-Name")].join(" ");
			const body = Buffer.concat([Buffer.of(255), r.rawBody ?? Buffer.concat(await r.toArray())]);
			process.stdout.write(seen);
			return { status: 201, headers: { "X-Seen": seen, "Content-Type": "image/png" }, body };
		};`},
	{language: golang, code: `package main
		import ("fmt"; "io"; "net/http")
		func Handler(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			w.Header().Set("X-Seen", fmt.Sprint(r.Method, " ", r.URL.Path, " ", r.URL.Query().Get("q"), " ", r.Header.Get("X-Name")))
			w.Header().Set("Content-Type", "image/png")
			fmt.Print(w.Header().Get("X-Seen"))
			w.WriteHeader(201)
			w.Write(append([]byte{255}, body...))
		}`},
	{language: php, code: `<?php
		function handler($event, $context) {
			$seen = implode(" ", [$event["method"], $event["path"], $event["query"]["q"], $event["headers"]["x-name"]]);
			echo $seen;
			return ["status" => 201, "headers" => ["X-Seen" => $seen, "Content-Type" => "image/png"], "body" => "\xff" . $event["body"]];
		}`},
	{language: ruby, code: `
		def handler(event, context)
			seen = [event.method, event.path, event.query['q'], event.headers['X-Name']].join(' ')
			print seen
			{ status: 201, headers: { 'X-Seen' => seen, 'Content-Type' => 'image/png' }, body: "\xff".b + event.raw_body }
		end`},
}

func TestEveryLanguageReadsAndAnswers(t *testing.T) {
	t.Parallel()
	u := sharedPlain(t).user(t)
	data := strings.Repeat("\x00\xfe\r\n\x89", 1<<16)
	for _, f := range mirrorFunctions {
		t.Run(f.language, func(t *testing.T) {
			u := u.in(t)
			f.name = f.language
			u.deploy(f)
			var ids []string
			for _, headers := range [][]string{{"Content-Type", "application/octet-stream"}, {"Content-Type", "image/png"}, nil} {
				a := u.do("PUT", "/"+f.name+"/a/b?q=x%2By", strings.NewReader(data), append(headers, "X-Name", "Zoe")...).want(t, 201)
				equal(t, "X-Seen", a.header.Get("X-Seen"), "PUT /a/b x+y Zoe")
				equal(t, "Content-Type", a.header.Get("Content-Type"), "image/png")
				equal(t, fmt.Sprint("the body is intact with ", headers), a.body == "\xff"+data, true)
				ids = append(ids, a.header.Get("X-Fission-Request-ID"))
			}
			for _, id := range ids {
				equal(t, "the lines of a call", logText(u.awaitLogOf(f.name, id, "Zoe")), "stdout:PUT /a/b x+y Zoe\n")
			}
		})
	}
}

// The package runtimes tests the forms of handlers in breadth. The forms here need the sandbox or the pod.

func TestPHPForms(t *testing.T) {
	t.Parallel()
	checkForms(t, sharedPlain(t).tenant(t), php, []form{
		{name: "Fission's, with an extension of php.ini", entry: "handlers/api.php::run", status: 200,
			want: containing("POST dep 1", "Content-Type: text/plain"), zip: files{
				"app/handlers/api.php": `<?php function run($c) { ` +
					`$c["response"]->getBody()->write($c["request"]->getMethod() . " " . dep() . " " . ctype_digit("1")); }`,
				"app/vendor/autoload.php": `<?php function dep() { return "dep"; }`,
			}},
		{name: "a script in its own process", status: 202, want: containing(`<p>{"n":1}`, "X-A: b", "Content-Type: text/html"),
			code: `<?php header("X-A: b", true, 202); exit("<p>" . $request->getBody());`},
		{name: "a syntax error", status: 500, want: containing("main.php:3", "ParseError"), code: "<?php\n\nfunction handler( {"},
		{name: "an exit", status: 500, want: containing("exited with status 5"), code: `<?php function handler() { exit(5); }`},
		{name: "too much memory", status: 500, want: containing("memory"),
			code: `<?php function handler() { for (;;) $all[] = str_repeat("x", 1 << 22); }`},
	})
}

func TestRubyForms(t *testing.T) {
	t.Parallel()
	checkForms(t, sharedPlain(t).tenant(t), ruby, []form{
		{name: "Fission's, with a gem", entry: "run", status: 201, want: containing("2 dep tmp", "Content-Type: text/plain"), zip: files{
			"app/api.rb": "require 'dep'\nrequire 'tempfile'\n" +
				"def run(c) = Rack::Response.new([c.request.params['t'], DEP, Tempfile.new.path[1, 3]].join(' '), 201).finish",
			"app/vendor/bundle/ruby/3.1.0/gems/dep-1.0/lib/dep.rb": "DEP = 'dep'",
		}},
		{name: "a syntax error", status: 500, want: containing("main.rb:3", "SyntaxError"), code: "\n\ndef handler(; 1 +* end"},
		{name: "an exit", status: 500, want: containing("exited with status 5"), code: "def handler = exit(5)"},
		{name: "too much memory", status: 500, want: containing("memory"), code: "def handler = Array.new(1 << 20) { 'x' * (1 << 22) }"},
	})
}
