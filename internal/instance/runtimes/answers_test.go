package runtimes

import (
	"strings"
	"testing"
)

// returning holds the source of a function that returns the expression in place of RESULT.
var returning = map[string]struct {
	language Language
	code     string
}{
	"python": {Python, "import email.message, werkzeug.datastructures as w\ndef main(event): return RESULT"},
	"flask":  {Python, "import email.message, werkzeug.datastructures as w\ndef main(): return RESULT"},
	"node":   {NodeJS, "module.exports = async ({ request, response }) => (RESULT);"},
	"php":    {PHP, "<?php function handler($event, $context) { return RESULT; }"},
	"ruby":   {Ruby, "def handler(event, context)\nRESULT\nend"},
}

// checkResults takes expressions by the names in returning.
func checkResults(t *testing.T, want []string, results map[string][]string) {
	t.Helper()
	needsModule(t, "flask")
	for names, expressions := range results {
		for name := range strings.FieldsSeq(names) {
			var forms []form
			for _, expression := range expressions {
				code := strings.Replace(returning[name].code, "RESULT", expression, 1)
				forms = append(forms, form{name: name + " " + expression, code: code, want: want})
			}
			checkForms(t, returning[name].language, forms)
		}
	}
}

func TestEveryWayToSetTwoCookies(t *testing.T) {
	checkResults(t, has("status 200", "Set-Cookie: a=1\r\nSet-Cookie: b=2\r\n", "<ok>"), map[string][]string{
		"python flask": {
			`"ok", {"Set-Cookie": ["a=1", "b=2"]}`,
			`"ok", 200, [("Set-Cookie", "a=1"), (b"set-cookie", b"b=2")]`,
			`"ok", w.MultiDict([("Set-Cookie", "a=1"), ("Set-Cookie", "b=2")])`,
			`"ok", email.message_from_string("Set-Cookie: a=1\nSet-Cookie: b=2\n")`,
			`{"statusCode": 200, "body": "ok", "multiValueHeaders": {"Set-Cookie": ["a=1"]}, "cookies": ["b=2"]}`,
		},
		"node": {
			`{ body: "ok", headers: new Headers([["Set-Cookie", "a=1"], ["Set-Cookie", "b=2"]]) }`,
			`{ body: "ok", headers: new Map([["Set-Cookie", ["a=1", "b=2"]]]) }`,
			`{ body: "ok", headers: { "Set-Cookie": "a=1", "set-cookie": "b=2" } }`,
			`new Response("ok", { headers: [["Set-Cookie", "a=1"], ["Set-Cookie", "b=2"]] })`,
			`response.append("Set-Cookie", "a=1") && { body: "ok", headers: [["Set-Cookie", "b=2"]] }`,
			`response.writeHead(200, new Headers([["Set-Cookie", "a=1"], ["Set-Cookie", "b=2"]])).end("ok")`,
			`response.set("X", "1").writeHead(200, "OK", ["Set-Cookie", "a=1", "Set-Cookie", "b=2"]).end("ok")`,
			`{ statusCode: 200, body: "ok", multiValueHeaders: { "Set-Cookie": ["a=1"] }, cookies: ["b=2"] }`,
		},
		"php": {
			`['body' => 'ok', 'headers' => ['Set-Cookie' => ['a=1', 'b=2']]]`,
			`['body' => 'ok', 'headers' => ['Set-Cookie: a=1', ['Set-Cookie', 'b=2']]]`,
			`setrawcookie('a', '1') ? ['body' => 'ok', 'headers' => ['set-cookie' => 'b=2']] : ''`,
			`['statusCode' => 200, 'body' => 'ok', 'multiValueHeaders' => ['Set-Cookie' => ['a=1']], 'cookies' => ['b=2']]`,
		},
		"ruby": {
			`[200, { 'Set-Cookie' => %w[a=1 b=2] }, ['ok']]`,
			`[200, [%w[Set-Cookie a=1], %w[Set-Cookie b=2]], ['ok']]`,
			`{ statusCode: 200, body: 'ok', multiValueHeaders: { 'Set-Cookie' => ['a=1'] }, cookies: ['b=2'] }`,
		},
	})
}

func TestStatusCodeDescribesAResponse(t *testing.T) {
	checkResults(t, has("status 404", "<gone>"), map[string][]string{
		"python flask": {`{"statusCode": 404, "body": "gone"}`, `{"statusCode": 404, "body": "Z29uZQ==", "isBase64Encoded": True}`},
		"node ruby":    {`{ statusCode: 404, body: "gone" }`, `{ statusCode: 404, body: "Z29uZQ==", isBase64Encoded: true }`},
		"php":          {`['statusCode' => 404, 'body' => 'Z29uZQ==', 'isBase64Encoded' => true]`},
	})
}

func TestDataThatHasAStatusStaysData(t *testing.T) {
	checkResults(t, has("status 200", "application/json", `"kept"`), map[string][]string{
		"python flask": {`{"statusCode": 404, "message": "kept"}`, `{"status": 404, "body": "kept"}`, `{"statusCode": "kept"}`},
		"node ruby":    {`{ statusCode: 404, message: "kept" }`, `{ status: "kept" }`},
	})
}

// The router hands on the path as it came, and the route's variables decoded.
func TestEncodedCharactersAreDecodedOnce(t *testing.T) {
	t.Parallel()
	for name, expression := range map[string]string{
		"python": `event.params["id"] + " " + event.path`,
		"node":   `request.params.id + " " + decodeURIComponent(request.path)`,
		"php":    `$event['params']['id'] . ' ' . $event['path']`,
		"ruby":   `"#{context.request.params['id']} #{event.path}"`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if name == "python" {
				needsModule(t, "flask")
			}
			p := mustStart(t, returning[name].language, strings.Replace(returning[name].code, "RESULT", expression, 1))
			got := p.get("/R%2FD%2541+%C3%A9", "X-Fission-Params-Id", "R/D%41+é")
			contains(t, got, "<R/D%41+é /R/D%41+é>")
		})
	}
}

func TestPHPHasTheBodyWhereAWebServerPutsIt(t *testing.T) {
	t.Parallel()
	const upload = `$f = $_FILES['photo']; $to = tempnam(sys_get_temp_dir(), 'moved');
		echo json_encode([$f['name'], $f['size'], move_uploaded_file($f['tmp_name'], $to), bin2hex(file_get_contents($to))]);
		unlink($to);`
	checkForms(t, PHP, []form{
		{name: "php://input", want: has(`<{"n":1} ab>`), code: `<?php function handler() {
			$other = fopen('php://temp', 'r+'); fwrite($other, 'ab'); rewind($other);
			return file_get_contents('php://input') . ' ' . stream_get_contents($other); }`},
		{name: "php://input in a script's own process", want: has(`<{"n":1}>`), code: `<?php readfile('php://input'); exit;`},
		{name: "a session", want: has("<false>"), logged: has("no sessions"), code: `<?php var_export(session_start([]));`},
		{
			name: "$_FILES", contentType: multipartType, body: multipartBody, code: "<?php " + upload,
			want: has(`<["\u00e9.png",6,true,"ff0d0a0d0a00"]>`),
		},
	})
}

func TestAPHPSessionEndsWithItsCall(t *testing.T) {
	t.Parallel()
	p := mustStart(t, PHP, `<?php function handler() {
		session_start();
		$before = count($_SESSION);
		$_SESSION['user'] = 'ada';
		return "$before then " . count($_SESSION); }`)
	for range 2 {
		contains(t, p.get("/"), "<0 then 1>")
	}
}
