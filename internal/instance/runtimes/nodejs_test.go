package runtimes

import (
	"strings"
	"testing"

	"github.com/coder/websocket"
)

func TestNodeAsFissionRunsIt(t *testing.T) {
	t.Parallel()
	answers := func(code string) string { return "module.exports = ({ request, response }, done) => {" + code + "};" }
	sends := func(arguments string) tree {
		return tree{"index.js": answers("response.sendFile(" + arguments + ")"), "public/a.css": "p {}", "public/.env": "hidden"}
	}
	checkForms(t, NodeJS, []form{
		{
			name: "text gets a charset", want: has("Content-Type: text/plain; charset=utf-8\r\n"),
			code: answers(`done(200, "é", { "Content-Type": "text/plain" })`),
		},
		{
			name: "bytes get none", want: has("Content-Type: text/plain\r\n"),
			code: answers(`done(200, Buffer.from("a"), { "Content-Type": "text/plain" })`),
		},
		{
			name: "a long text", code: answers(`done(200, "x".repeat(20000))`),
			want: has("Content-Type: text/html; charset=utf-8", "Content-Length: 20000", "<"+strings.Repeat("x", 20000)+">"),
		},
		{
			name: "a long text that is not ASCII", code: answers(`done(201, "x".repeat(20000) + "é😀", { "Content-Type": "text/plain" })`),
			want: has("Content-Type: text/plain; charset=utf-8", "<"+strings.Repeat("x", 20000)+"é😀>"),
		},
		{
			name: "a listener sees the answer's headers", want: has("<a>"), logged: has("sent text/html"),
			code: answers(`response.on("finish", () => console.log("sent", response.get("content-type"))); done(200, "a")`),
		},
		{name: "a body with a byte order mark", body: "\ufeff[1]", code: answers(`done(200, request.body)`), want: has("<[1]>")},
		{
			name: "a body in another charset", contentType: "text/plain; charset=latin1", body: "\xe9",
			code: answers(`done(200, request.body)`), want: has("<é>"),
		},
		{
			name: "cookies",
			want: has("Set-Cookie: a=x%20y; Max-Age=60; Path=/; Expires=",
				"GMT; HttpOnly; SameSite=Lax\r\n", "Set-Cookie: b=; Path=/p; Expires=Thu, 01 Jan 1970"),
			code: answers(`response.cookie("a", "x y", { maxAge: 60000, httpOnly: true, sameSite: "lax" }).clearCookie("b", ` +
				`{ path: "/p" }).end()`),
		},
		{
			name: "a cookie that would add options", want: has("status 500"), logged: has("semicolon"),
			code: answers(`response.cookie("a=1; Domain", "b").end()`),
		},
		{name: "a file", want: has("status 200", "Content-Type: text/css", "<p {}>"), archive: sends(`"a.css", { root: "public" }`)},
		{name: "a file outside the root", want: has("status 403"), archive: sends(`"../index.js", { root: "public" }`)},
		{name: "a hidden file", want: has("status 404"), archive: sends(`".env", { root: "public" }`)},
		{name: "a folder", want: has("status 404"), archive: sends(`__dirname + "/public"`)},
		{name: "a file's callback", want: has("<no 404>"), archive: sends(`"/absent", (error) => response.send("no " + error.status)`)},
		{
			name: "a download", want: has(`attachment; filename="?.csv"; filename*=UTF-8''%C3%A9.csv`, "text/csv", "<1,2>"),
			archive: tree{"index.js": `module.exports = (ctx) => { ctx.response.download("data", "é.csv"); };`, "data": "1,2"},
		},
		{name: "what the caller accepts", want: has(`<["json","html",false,"text/csv"]>`), code: answers(`
			request.headers.accept = "text/*;q=0.5, application/json, text/plain;q=0";
			done(200, [request.accepts("html", "json"), request.accepts(["text", "html"]),
				request.accepts("png"), request.accepts("text/csv")])`)},
		{name: "what a router sets", want: has(`<["/a%20b?t=1","/in",{"x":1},"42"]>`), code: `"use strict";` + answers(`
			const id = request.params.id;
			request.originalUrl = request.originalUrl.split("&")[0];
			Object.assign(request, { url: "/in", baseUrl: "/a", params: { x: 1 } });
			done(200, [request.originalUrl, request.path, request.params, id])`)},
		{name: "no main script", want: has("<app>"), archive: tree{"util.js": "", "app.js": answers(`done(200, "app")`)}},
		{
			name: "no main script for the console's main", entry: "main", refused: has("no main script"),
			archive: tree{"util.js": "", "app.js": ""},
		},
		{
			name: "a package of Fission's image", refused: has(`Fission's image comes with "pino"`),
			code: `throw new Error("Cannot find module 'pino'");`,
		},
		{
			name: "a package for development", refused: has(`move "@acme/tool" to the dependencies`),
			archive: tree{"index.mjs": `import "@acme/tool/part";`, "package.json": `{"devDependencies":{"@acme/tool":"1"}}`},
		},
	})
}

func TestNodeSocketsHaveABrowsersEvents(t *testing.T) {
	t.Parallel()
	p := mustStart(t, NodeJS, `module.exports = (ws, clients) => {
		ws.addEventListener("message", ({ data }) => ws.send(typeof data + " " + data));
		ws.onclose = ({ code }) => console.log("closed with", code);
	};`)
	s := p.upgrade()
	s.send("text")
	s.expect("string text")
	_ = s.Close(websocket.StatusGoingAway, "") // the log tells
	p.prints("closed with 1001")
}
