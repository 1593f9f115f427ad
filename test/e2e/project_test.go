package e2e

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tenon-faas/tenon/test/testenv"
)

const shopProject = `functions:
  api:
    source: api
    route: /api
    methods: [GET, POST]
    public: true
    timeout: 30
    env: {PORT: 8080, DEBUG: no}
    secret_env: {DB: DB_LIVE}
    schedules:
      nightly: {cron: "0 3 * * *", path: /report}
      warm: {cron: "@yearly", stage: staging}
    stages:
      staging:
        secret_env: {DB: DB_TEST}
  hello:
    source: functions/hello
    route: /hi
`

// shopCode answers with a word and its variables.
func shopCode(word string) string {
	return "import os\ndef main(event, context):\n    return ' '.join(['" + word +
		"'] + [os.environ.get(name, '-') for name in ('PORT', 'DEBUG', 'DB')])\n"
}

func TestProjectFromInitToPull(t *testing.T) {
	t.Parallel()
	sh, u := sharedPlain(t).signedInShell(t)
	sh.run("init")
	sh.fails(5, "init")
	contains(t, sh.run("apply"), "+ function hello", "Created the function hello: revision 1", "Created the stage staging of hello")
	contains(t, sh.run("invoke", "hello"), "Hello, world!")
	contains(t, sh.run("apply"), "Nothing to change")

	sh.save(files{"tenon.yaml": shopProject, "api/app.py": shopCode("v1")})
	contains(t, sh.fails(5, "apply"), "tenon.yaml:9: there is no secret DB_LIVE", "tenon.yaml:15: there is no secret DB_TEST")
	sh.pipe("live", 0, "secret", "set", "DB_LIVE")
	sh.pipe("test", 0, "secret", "set", "DB_TEST")
	contains(t, sh.run("apply", "--dry-run", "--prune"), "+ function api", "route: /hello → /hi", "- stage staging of hello")
	u.api("GET", "/functions/api", nil).want(t, 404)

	// A new function reaches its stage first, and is private until production is applied.
	sh.run("apply", "--stage", "staging")
	equal(t, "the stage's answer", sh.run("invoke", "api", "--stage", "staging"), "v1 8080 no test")
	u.public("/api").want(t, 401)
	omits(t, sh.run("schedule", "list"), "nightly")
	sh.run("apply", "--prune")
	equal(t, "production's answer", u.public("/api").want(t, 200).body, "v1 8080 no live")
	contains(t, sh.run("apply", "--prune"), "Nothing to change")

	// New code and settings pass through the stage, and the apply after their promotion finds nothing to do.
	next := strings.Replace(shopProject, "PORT: 8080, DEBUG: no", "PORT: 1.10", 1)
	sh.save(files{"tenon.yaml": next, "api/app.py": shopCode("v2")})
	sh.run("apply", "--stage", "staging")
	contains(t, sh.run("apply", "--stage", "staging"), "Nothing to change")
	equal(t, "the stage's answer", sh.run("invoke", "api", "--stage", "staging"), "v2 1.10 - test")
	equal(t, "production's answer", u.public("/api").body, "v1 8080 no live")
	sh.run("promote", "api")
	contains(t, sh.run("apply"), "Nothing to change")

	// Routes swap, but not while the code of one of the two fails.
	swapped := strings.NewReplacer("route: /api", "route: /hi", "route: /hi", "route: /api", "    timeout: 30\n", "").Replace(next)
	sh.save(files{"tenon.yaml": swapped, "api/app.py": "\nimport absent\n"})
	out, told := sh.pipe("", 6, "apply", "-o", "json")
	contains(t, told, "tenon.yaml:2", "api/app.py:2", "1 failed and 1 skipped")
	contains(t, out, `"outcome": "failed"`, `"file": "api/app.py"`, `"line": 2`)
	equal(t, "production's answer", u.public("/api").body, "v2 1.10 - live")
	sh.save(files{"api/app.py": shopCode("v3")})
	sh.run("apply")
	equal(t, "the answer at the other's route", u.public("/hi").body, "v3 1.10 - live")
	hasFields(t, u.function("api"), object{"timeout": 60})
	u.fn("/api").want(t, 200, "Hello, world!")

	withIgnored := testenv.Zip(t, files{"main.py": pythonSays("zip"), ".env": "A=1"})
	u.upload("POST", "/functions", withIgnored, "name", "zip", "language", "python").want(t, 201)
	u.addFunction("text", "python", "\uFEFF"+pythonSays("text"), object{"ttl": "3d"})
	sh.fails(5, "pull")
	contains(t, sh.run("pull", "copy"), "with 4 functions")
	contains(t, sh.run("apply", "-f", "copy", "--prune"), "Nothing to change: 4 functions")
	code, err := os.ReadFile(filepath.Join(sh.dir, "copy/functions/api/app.py"))
	testenv.Must(t, err)
	equal(t, "the pulled code", string(code), shopCode("v3"))

	contains(t, sh.run("apply", "--prune"), "Deleted the function text", "Deleted the function zip")
	u.api("GET", "/functions/zip", nil).want(t, 404)
}

func TestARevisionsSourceComesBackOnlyAsADownload(t *testing.T) {
	t.Parallel()
	u, stranger := sharedPlain(t).user(t), sharedPlain(t).user(t)
	text, page := "\uFEFF"+pythonSays("text"), "<script>alert(1)</script>"
	zip := testenv.Zip(t, files{"top/main.py": pythonSays("zip"), "top/web/ä b.html": page})
	u.addFunction("hi", "python", text)
	u.upload("PUT", "/functions/hi/archive", zip).want(t, 200)

	for path, want := range map[string]string{
		"/archive": string(zip), "/archive?revision=1": text,
		"/revisions/1/files/main.py": text, "/revisions/2/files/web/%C3%A4%20b.html": page,
	} {
		got := u.api("GET", "/functions/hi"+path, nil).want(t, 200)
		equal(t, path, got.body, want)
		contains(t, got.header.Get("Content-Disposition"), "attachment")
		contains(t, got.header.Get("Content-Type"), "application/")
		contains(t, got.header.Get("Content-Security-Policy"), "sandbox")
		stranger.api("GET", "/functions/hi"+path, nil).want(t, 404)
	}
	u.api("GET", "/functions/hi/revisions/2/files", nil).want(t, 200, `{"files":[{"path":"main.py",`,
		fmt.Sprintf(`{"path":"web/ä b.html","size":%d,"sha256":"%x"}]}`, len(page), sha256.Sum256([]byte(page))))
	for _, path := range []string{"/archive?revision=9", "/archive?revision=x", "/revisions/9/files", "/revisions/2/files/web"} {
		u.api("GET", "/functions/hi"+path, nil).want(t, 404)
	}
}
