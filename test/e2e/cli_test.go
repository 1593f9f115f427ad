package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tenon-faas/tenon/test/testenv"
)

func TestCLIFromLoginToDelete(t *testing.T) {
	t.Parallel()
	sh, u := sharedPlain(t).signedInShell(t)
	saved, err := filepath.Glob(sh.dir + "/home/*/tenon/*")
	testenv.Must(t, err)
	info, err := os.Stat(saved[0])
	testenv.Must(t, err)
	equal(t, "the mode of the login's file", info.Mode().Perm(), 0o600)

	sh.save(files{"My Hello.py": "\uFEFFimport os\r\ndef main(event, context):\r\n    print('\\x1b[2Jcalled', event.query.get('n'))\r\n" +
		"    return event.raw_body or os.environ.get('TOKEN', 'v1'), int(event.query.get('status', 200))\r\n"})
	contains(t, sh.run("deploy", "My Hello.py"), "Deployed my-hello: revision 1, python", "private")
	equal(t, "the answer", sh.run("invoke", "my-hello"), "v1")
	out, _ := sh.pipe("\xff\x00binary", 0, "invoke", "my-hello", "-d", "@-")
	equal(t, "a binary answer", out, "\xff\x00binary")
	followed := sh.background("logs", "-f", "my-hello")
	contains(t, sh.fails(6, "invoke", "my-hello", "/?status=418&n=3"), "418", "tenon logs my-hello --request ")
	followed.await(t, "called None", `stdout \x1b[2Jcalled 3`)
	contains(t, sh.run("logs", "my-hello", "-n", "1", "-o", "json"), `"stream":"stdout"`, "called 3")
	sh.run("invoke", "my-hello", "/?n=4", "-H", "X-Fission-Request-ID: order-4")
	followed.await(t, "called 4")
	own := sh.run("logs", "my-hello", "--request", "order-4", "--ids")
	contains(t, own, `stdout order-4 \x1b[2Jcalled 4`)
	omits(t, own, "called 3")

	sh.pipe("hush\n", 0, "secret", "set", "TOKEN")
	contains(t, sh.run("set", "my-hello", "--public", "--secrets", "TOKEN", "-e", "A=b,c"), "GET http://")
	equal(t, "the answer at the router", u.public("/my-hello").want(t, 200).body, "hush")
	contains(t, sh.run("secret", "list"), "TOKEN", "my-hello")
	sh.run("set", "my-hello", "--secrets", "", "--secret", "OTHER=TOKEN")
	hasFields(t, u.function("my-hello"), object{"secret_env.OTHER": "TOKEN"})
	sh.run("set", "my-hello", "--secret", "OTHER-")
	sh.run("secret", "delete", "TOKEN")

	sh.save(files{"My Hello.py": pythonSays("v2")})
	hasFields(t, answer{status: 200, body: sh.run("deploy", "My Hello.py", "-o", "json")}.object(t, 200),
		object{"revision": 5, "public": true, "env.A": "b,c"})
	contains(t, sh.run("deploy", "My Hello.py"), "Nothing changed")
	sh.save(files{"My Hello.py": "\ndef main(:\n"})
	contains(t, sh.fails(6, "deploy", "My Hello.py"), "My Hello.py:2", "SyntaxError")
	sh.save(files{"My Hello.py": pythonSays("v3")})
	contains(t, sh.run("deploy", "My Hello.py", "--preview"), "tenon invoke my-hello --revision 6")
	equal(t, "the preview's answer", sh.run("invoke", "my-hello", "--revision", "6"), "v3")
	contains(t, sh.run("deploy", "My Hello.py", "--stage", "test"), "The stage test of my-hello")
	equal(t, "the stage's answer", sh.run("invoke", "my-hello", "--stage", "test"), "v3")
	equal(t, "production's answer", sh.run("invoke", "my-hello"), "v2")
	sh.fails(2, "deploy", "My Hello.py", "--stage", "")
	contains(t, sh.run("deploy", "My Hello.py", "--gradual"), "Rolling out my-hello")
	sh.run("rollout", "cancel", "my-hello")
	contains(t, sh.run("rollback", "my-hello"), "revision 4")
	equal(t, "the answer", sh.run("invoke", "my-hello"), "v1")
	contains(t, sh.run("revisions", "my-hello"), "production", "test")
	contains(t, words(sh.run("list")), "my-hello python ready public GET "+u.prefix+"/my-hello")
	hasFields(t, answer{status: 200, body: sh.run("list", "-o", "json")}.objects(t)[0], object{"name": "my-hello"})
	contains(t, sh.run("__complete", "invoke", ""), "my-hello\n")

	contains(t, sh.run("schedule", "set", "my-hello", "CRON_TZ=Asia/Tokyo 0 1 1 1 *"), "-01-01 01:00:00 Asia/Tokyo")
	sh.run("schedule", "set", "my-hello", "@yearly")
	contains(t, sh.run("schedule", "list"), "@yearly")
	contains(t, sh.fails(5, "schedule", "set", "my-hello", "61 * * * *"), "above maximum")
	sh.run("schedule", "delete", "my-hello")

	key := strings.TrimSpace(sh.run("key", "create", "ci"))
	script := &shell{t: t, dir: tempDir(t), environ: []string{
		"TENON_CONSOLE_URL=" + u.srv.env["TENON_CONSOLE_URL"], "TENON_TOKEN=" + key,
	}}
	equal(t, "the answer", script.run("invoke", "my-hello"), "v1")
	contains(t, script.fails(3, "delete", "my-hello"), "scope deploy")
	sh.run("key", "revoke", strings.Fields(strings.Split(sh.run("key", "list"), "\n")[1])[0])
	script.fails(3, "invoke", "my-hello")

	sh.fails(2, "invoke")
	sh.fails(2, "secret", "show")
	sh.fails(4, "invoke", "absent")
	sh.save(files{"my-hello.js": says("x")})
	contains(t, sh.fails(5, "deploy", "my-hello.js"), "is in python")
	sh.run("deploy", "my-hello.js", "--name", "gone")
	sh.run("delete", "gone")
	sh.fails(4, "delete", "gone")
	elsewhere := &shell{t: t, dir: sh.dir, environ: []string{"TENON_CONSOLE_URL=" + u.srv.router}}
	contains(t, elsewhere.fails(3, "list"), "not signed in")
	contains(t, elsewhere.fails(7, "login", "--token", "for nobody"), "not a console")
	sh.run("logout")
	sh.fails(3, "list")
}

func TestCLIDeploysFolders(t *testing.T) {
	t.Parallel()
	sh, u := sharedPlain(t).signedInShell(t)
	sh.save(files{
		"site/index.js": `module.exports = async () => ` +
			`({ status: 200, body: require("./lib/word.js") + " " + require("fs").readdirSync(".") });`,
		"site/lib/word.js":  `module.exports = "one";`,
		"site/.env":         "TOKEN=local",
		"site/notes.md":     "",
		"site/.tenonignore": "*.md\r\n",
	})
	watching := sh.background("deploy", "site", "--watch")
	watching.await(t, "Uploading site", "Deployed site: revision 1, nodejs", "Watching")
	equal(t, "the answer", u.fn("/site").body, "one index.js,lib")
	sh.save(files{"site/lib/word.js": `module.exports = "two";`})
	watching.await(t, "revision 2")
	u.fn("/site").want(t, 200, "two")

	sh.save(files{
		"tool/main.go": "package main\n\nimport \"net/http\"\n\nfunc Handler(w http.ResponseWriter, r *http.Request) { missing() }\n",
		"tool/page.js": "",
	})
	contains(t, sh.fails(6, "deploy", "tool"), "tool/main.go:5", "undefined: missing")
	sh.save(files{"unclear/a.py": "", "unclear/b.rb": ""})
	contains(t, sh.fails(2, "deploy", "unclear"), "--language")

	sh.save(files{
		"php/index.php": `<?php function main() { return "php"; }`, "php/assets/app.js": "",
		"ruby/app.rb": "def handler\n  'ruby'\nend\n",
		"python.zip":  string(testenv.Zip(t, files{"top/app.py": pythonSays("python")})),
	})
	for _, path := range []string{"php", "ruby", "python.zip"} {
		name := strings.TrimSuffix(path, ".zip")
		contains(t, sh.run("deploy", path), "revision 1, "+name)
		equal(t, "the answer", u.fn("/"+name).body, name)
	}
}
