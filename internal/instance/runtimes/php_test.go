package runtimes

import (
	"fmt"
	"maps"
	"net/http"
	"strings"
	"testing"

	"golang.org/x/net/http/httpguts"

	"github.com/tenon-faas/tenon/test/testenv"
)

const phpHello = `<?php function handler() { return "found"; }`

func TestPHPEntryPoints(t *testing.T) {
	t.Parallel()
	found := has("status 200", "<found>")
	forms := []form{
		{name: "main with no entry point", code: `<?php function main() { return "found"; }`, want: found},
		{
			name: "main before handler", entry: "main.main", code: `<?php function handler() {} function main() { return "found"; }`,
			want: found,
		},
		{
			name: "in a namespace",
			code: "<?php\r\ndeclare(strict_types=1);\r\nnamespace App;\r\nuse function strlen;\r\n" +
				"function handler() { return 'found'; }\r\n",
			want: found,
		},
		{
			name: "in a namespace's braces", code: `<?php namespace App { $a = "{$argc}}"; function handler() { return "found"; } }`,
			want: found,
		},
		{
			name: "a file and a function", entry: "src/api.php::run",
			archive: tree{"src/api.php": `<?php function run() { return "found"; }`}, want: found,
		},
		{name: "a module", entry: "src.api.handler", archive: tree{"src/api.php": phpHello}, want: found},
		{name: "a file without its extension", entry: "api", archive: tree{"api.php": phpHello, "main.php": ""}, want: found},
		{name: "the only file", archive: tree{"app.php": phpHello, "data.txt": ""}, want: found},
		{name: "a function of an included file", archive: tree{"index.php": `<?php require "lib.php";`, "lib.php": phpHello}, want: found},
		{name: "variables and globals", want: has("<grüß grüß grüß>"), code: `<?php
			$word = getenv("GREETING");
			function word() { global $word; return $word; }
			$early = word();
			function handler() { return "$GLOBALS[early] $_ENV[GREETING] $_SERVER[GREETING]"; }`},
		{
			name: "a wrong file", entry: "absent.php::run", archive: tree{"lib/x.php": "", "z.php": "", "vendor/a/b.php": ""},
			refused: has(`"absent.php" is not in the archive`, "vendor, z.php, lib/x.php"),
		},
		{name: "no main file", archive: tree{"a.php": "", "b.php": ""}, refused: has("no main.php", "a.php, b.php")},
		{
			name: "a wrong function", code: `<?php function greet() {} class A { function handler() {} }`,
			refused: has(`no function "handler" or "main"; it defines: greet`),
		},
		{name: "one of PHP's functions", entry: "phpinfo", code: phpHello, refused: has("it defines: handler")},
		{name: "too many parameters", code: `<?php function handler($a, $b, $c) {}`, refused: has("must take no arguments")},
		{name: "no opening tag", code: `function handler() { return "secret"; }`, refused: has("begin it with <?php")},
		{name: "a syntax error", code: "<?php\n\nfunction handler( {", refused: has("ParseError", "main.php:3")},
		{
			name: "a syntax error in a library", archive: tree{"main.php": `<?php require "lib.php";`, "lib.php": "<?php\n)"},
			refused: has("lib.php:2"),
		},
		{name: "a fatal error", code: "<?php function handler() {}\nfunction handler() {}", refused: has("Cannot redeclare", "main.php:2")},
		{
			name: "a throw that is not UTF-8", code: phpHello + "\nthrow new Exception(\"bad \\xff\");",
			refused: has("Exception: bad", "main.php:2"),
		},
	}
	for _, entry := range []string{
		"", "handler", "main", "main.main", "main.handler", "main.php", "main.php::handler", "other.php::handler",
	} {
		forms = append(forms, form{name: "the entry point " + entry, entry: entry, code: phpHello, want: found})
	}
	checkForms(t, PHP, forms)
}

// phpPSR is written for Fission, with type declarations.
const phpPSR = `<?php
	use Psr\Http\Message\{ResponseInterface, ServerRequestInterface, StreamInterface, UriInterface};
	function answer(ServerRequestInterface $r, UriInterface $uri, StreamInterface $body,
		ResponseInterface $response, Psr\Log\LoggerInterface $logger) {
		$logger->warning("called", ["n" => 1]);
		echo "printed\n";
		$response->getBody()->write(implode(" ", [$r->getMethod(), $uri, $r->getQueryParams()["u"]["v"][0], $r->getHeaderLine("x-NAME"),
			$r->getCookieParams()["b"], $body->read(2), $body->getContents(),
			$r->withAttribute("k", "v")->getAttribute("k"), $r->getAttribute("k", "none")]));
	}
	function handler($c) {
		answer($c["request"], $c["request"]->getUri(), $c["request"]->getBody(), $c["response"], $c["logger"]); return true; }`

func phpPSRForm(name string, archive tree) form {
	return form{
		name: name, archive: archive, logged: has("WARNING: called {\"n\":1}\nprinted\n"),
		want: has("status 200", `<POST http://localhost:8888/a%20b?t=1&t=2&u[v][]=%C3%A9 é Zoë x y {" n":1} v none>`),
	}
}

func TestPHPFitsThePSRInterfacesOfAPackage(t *testing.T) {
	t.Parallel()
	archive := installed(t, "php-psr-http-message", "/usr/share/php/Psr/Http/Message", "vendor/Psr/Http/Message")
	maps.Copy(archive, installed(t, "php-psr-log", "/usr/share/php/Psr/Log", "vendor/Psr/Log"))
	archive["vendor/autoload.php"] = `<?php spl_autoload_register(fn ($c) => is_file($f = __DIR__ . "/" . strtr($c, "\\", ` +
		`"/") . ".php") && require $f, true, true);`
	archive["main.php"] = phpPSR + `
		class_exists(Tenon\Http\UploadedFile::class);
		foreach ([ResponseInterface::class => "getBody", Psr\Log\LoggerInterface::class => "log"] as $interface => $method)
			new ReflectionMethod($interface, $method);`
	checkForms(t, PHP, []form{phpPSRForm("Debian's", archive)})
}

func TestPHPFunctions(t *testing.T) {
	t.Parallel()
	returns := func(value string) string { return "<?php function handler($c) { return " + value + "; }" }
	checkForms(t, PHP, []form{
		phpPSRForm("PSR-7 with no packages", tree{"main.php": phpPSR}),
		{name: "a changed response", want: has("status 418", "X-A: b\r\nX-A: c", "<tea>"), code: `<?php function handler($c) {
			$c["response"]->getBody()->write("tea");
			return $c["response"]->withStatus(418)->withHeader("x-a", "b")
				->withAddedHeader("X-A", "c")->withHeader("Content-Length", "99"); }`},
		{
			name: "event and context",
			want: has("Content-Type: application/json", `<["POST","/a b","1",["1","2"],"42","Zoë","{\"n\":1}","f"]>`), code: `<?php
			function main(array $e, array $context) {
				return [$e["method"], $e["path"], $e["query"]["t"], $e["query_all"]["t"], $e["params"]["id"],
					$e["headers"]["x-name"], $e["body"], $context["function_name"]]; }`,
		},
		{name: "the event in one parameter", code: returns(`$c["body"] . "\xff"`), want: has("<{\"n\":1}\xff>")},
		{
			name: "a response as an array",
			code: returns(`["status" => 201, "headers" => ["Set-Cookie" => ["a=1", "b=2"]], "body" => ["k" => 1]]`),
			want: has("status 201", "Set-Cookie: a=1", "Set-Cookie: b=2", `<{"k":1}>`),
		},
		{name: "data with a status", code: returns(`["status" => "ok"]`), want: has("status 200", `<{"status":"ok"}>`)},
		{name: "nothing", code: returns("null"), want: has("status 200", "<>")},
		{name: "no content", code: returns(`["statusCode" => 204, "body" => "dropped"]`), want: has("status 204", "<>")},
		{name: "a file", archive: tree{"main.php": returns(`fopen("data", "r")`), "data": "\x00\xff"}, want: has("<\x00\xff>")},
		{
			name: "a generator", code: `<?php function handler() { header("X-A: b"); yield "a"; yield ""; yield 1; }`,
			want: has("X-A: b", "<a1>"),
		},
		{
			name: "header() is forgotten between calls",
			want: has("status 202", "Set-Cookie: a=x%20y; path=/; httponly", "<0 2 Zoë 192.0.2.2>"), code: `<?php function handler() {
			$before = count(headers_list());
			http_response_code(202);
			setcookie("a", "x y", ["path" => "/", "httponly" => true]);
			return "$before $_GET[t] $_SERVER[HTTP_X_NAME] $_SERVER[REMOTE_ADDR]"; }`,
		},
		{
			name: "a form", contentType: "application/x-www-form-urlencoded", body: "a[]=1&b=x+y",
			code: returns(`$c["request"]->getParsedBody()`), want: has(`<{"a":["1"],"b":"x y"}>`),
		},
		{
			name: "an upload", contentType: multipartType, body: multipartBody,
			want: has(`<[{"tags":["one",""]},"é.png","image/png","ff0d0a0d0a00"]>`), code: `<?php function handler($c) {
			$file = $c["request"]->getUploadedFiles()["photo"];
			return [$_POST, $file->getClientFilename(), $file->getClientMediaType(), bin2hex($file->getStream())]; }`,
		},
		{
			name: "a form that is cut short", contentType: multipartType, body: multipartBody[:150], code: returns(`$_POST`),
			want: has(`<{"tags":["one",""]}>`),
		},
		{
			name: "a throw", code: "<?php\nfunction handler() { intdiv(1, 0); }", want: has("status 500", "<Internal server error>"),
			logged: has("DivisionByZeroError", "main.php:2"),
		},
		{name: "a warning", code: returns(`"x" . $absent`), want: has("<x>"), logged: has("Undefined variable $absent")},
		{
			name: "a line break in a header", code: returns(`["headers" => ["A" => "b\r\nC: d"], "body" => ""]`), want: has("status 500"),
			logged: has("line break"),
		},
		{
			name: "a throw in a stream", code: `<?php function handler() { yield "a"; throw new Exception("late"); }`,
			want: has("unexpected EOF"), logged: has("late"),
		},
		{
			name: "Composer's loader", want: has("<dep>"),
			archive: tree{"main.php": returns("dep()"), "vendor/autoload.php": `<?php function dep() { return "dep"; }`},
		},
	})
}

func TestPHPReadsAnyHead(t *testing.T) {
	t.Parallel()
	p := mustStart(t, PHP, `<?php function handler($c) {
		$r = $c["request"]->withUri($c["request"]->getUri()->withPath("/b"), true);
		return [$c["headers"]["x-a"], $r->getHeaders()["X-A"], $_COOKIE, $c["headers"]["empty"], strlen($_SERVER["HTTP_LONG"]),
			$_SERVER["HTTP_A_B"], isset($_SERVER["HTTP_PROXY"]), (string) $r->getUri(), $c["request"]->getUri()->getPath()]; }`)
	head := "GET /a HTTP/1.1\r\nHost: h:1\r\nX-A: 1: x \r\nCookie: a=1\r\nEmpty: \r\nA_b: forged\r\nA-B: real\r\nProxy: p\r\n" +
		"Long: " + strings.Repeat("x", 10000) + "\r\nx-a:2\r\nCookie: b=2\r\n\r\n"
	_, replies := p.send(head)
	contains(t, bodyOf(t, replies, "GET"), `["1: x, 2",["1: x","2"],{"a":"1","b":"2"},"",10000,"real",false,"http://h:1/b","/a"]`)
}

// A header that net/http lets through reaches the handler unchanged.
func FuzzPHPHeaders(f *testing.F) {
	f.Add("a", "b: c")
	f.Add("1", "")
	f.Add("-", "\xff \t\x85")
	p := mustStart(f, PHP, `<?php function handler($e) { return bin2hex($e["headers"][$e["body"]]); }`)
	f.Fuzz(func(t *testing.T, name, value string) {
		name = "x-" + name
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return
		}
		request, err := http.NewRequestWithContext(t.Context(), "POST", "http://localhost/", strings.NewReader(strings.ToLower(name)))
		testenv.Must(t, err)
		request.Header.Set(name, value)
		contains(t, describe(p.client.Do(request)), "status 200", fmt.Sprintf("<%x>", strings.Trim(value, " \t")))
	})
}

func TestPHPKeepsNothingOfACall(t *testing.T) {
	t.Parallel()
	p := mustStart(t, PHP, `<?php function handler() {
		$body = file_get_contents("php://input");
		return $body ? [$body, PHP_VERSION_ID < 80200 ? 0 : count(get_resources())] : [$_GET, $_POST, $_REQUEST, $_COOKIE, $_FILES]; }`)
	post := func() string { return p.call("POST", "application/x-www-form-urlencoded", strings.NewReader("a=1")) }
	first := post()
	contains(t, first, `<["a=1",`)
	contains(t, post(), first)
	contains(t, p.get("/"), "<[[],[],[],[],[]]>")
}

func TestPHPScripts(t *testing.T) {
	t.Parallel()
	checkForms(t, PHP, []form{
		{
			name: "Fission's", entry: "hello.php", code: `<?php echo "Hello ", $request->getMethod(); $logger->debug("said");`,
			want: has("status 200", "<Hello POST>"), logged: has("DEBUG: said"),
		},
		{name: "a template", code: `<p><?= $_GET["t"] ?></p><?php ob_start(); ?>open`, want: has("<<p>2</p>open>")},
		{name: "a redirect", entry: "main.main", code: `<?php header("Location: /there");`, want: has("status 302", "Location: /there")},
		{
			name: "one that declares and exits", want: has("status 404", "X-A: b", `<grüß {"n":1} dep last>`), logged: has("INFO: said"),
			archive: tree{
				"vendor/autoload.php": `<?php function dep() { return "dep"; }`,
				"index.php": `<?php $word = getenv("GREETING");
				function say() { global $word; echo $word; }
				register_shutdown_function(fn () => print(" last"));
				header("HTTP/1.1 404 Not Found"); header("X-A: a"); header("x-a: b"); $logger->info("said");
				say(); exit(" {$request->getBody()} " . dep());`,
			},
		},
		{name: "one that calls its own main", entry: "main.php", code: `<?php function main() { echo "ran"; } main();`, want: has("<ran>")},
		{
			name: "one that only includes", entry: "a.php",
			archive: tree{"a.php": `<?php require "b.php";`, "b.php": `<?php class B {} echo "b";`}, want: has("<b>"),
		},
		{
			name: "a throw", code: `<?php echo "half"; throw new Exception("oh");`, want: has("status 500", "<Internal server error>"),
			logged: has("oh"),
		},
		{
			name: "a throw in its own process", code: `<?php class A {} echo "half"; throw new Exception("oh");`,
			want: has("status 500", "<Internal server error>"), logged: has("oh"),
		},
	})
}
