package e2e

import (
	"testing"

	"github.com/tenon-faas/tenon/test/testenv"
)

func TestConsoleKeepsOldCodePrivateWhenTheBuildFails(t *testing.T) {
	t.Parallel()
	u := sharedPlain(t).user(t)
	program := func(marker string) string {
		return `package main

import (
	"net/http"
	"os"
)

func Handler(w http.ResponseWriter, _ *http.Request) { w.Write([]byte(` + marker + ` + os.Getenv("KEY"))) }
`
	}
	widely := func(code string) object {
		return object{"code": code, "public": true, "route": "/open", "secrets": []string{"KEY"}}
	}
	u.api("PUT", "/secrets/KEY", object{"value": " hush"}).want(t, 200)
	u.addFunction("adm", "go", program(`"admin"`))
	u.fn("/adm").want(t, 200, "admin")

	u.api("PUT", "/functions/adm/code", widely(program("missing"))).want(t, 422, "undefined: missing")
	equal(t, "the answer after a failed build", u.fn("/adm").want(t, 200).body, "admin")
	hasFields(t, u.function("adm"), object{"state": "ready", "public": false, "route": u.prefix + "/adm", "secrets": []string{}})
	u.public("/adm").want(t, 401)
	u.public("/open").want(t, 404)

	u.api("PUT", "/functions/adm/code", widely(program(`"shop"`))).want(t, 200)
	u.api("POST", "/functions/adm/invoke", nil).want(t, 200, "shop hush")
	hasFields(t, u.function("adm"), object{"public": true, "route": u.prefix + "/open"})
	u.public("/open").want(t, 200, "shop hush")

	hasFields(t, u.api("POST", "/functions/adm/rollback", object{"revision": 1}).object(t, 200), object{"public": false})
	equal(t, "the answer after a rollback", u.fn("/adm").want(t, 200).body, "admin")
	u.public("/adm").want(t, 401)
}

func TestConsoleShowsStrangersNoPrivateCodeDuringUpdates(t *testing.T) {
	t.Parallel()
	u := shared(t).user(t)
	u.addFunction("f", "nodejs", says("private"))
	load := startLoad(t, 4, func() answer { return u.public("/f") })
	for range 3 {
		u.api("PUT", "/functions/f/code", object{"code": says("public"), "public": true}).want(t, 200)
		u.public("/f").want(t, 200, "public")
		u.api("PUT", "/functions/f/code", object{"code": says("private"), "public": false}).want(t, 200)
		u.fn("/f").want(t, 200, "private")
		load.awaitMore(t, 10)
	}
	for _, a := range load.stop(t) {
		// A call races with the updates, so it is refused or gets the public code.
		if a.status == 401 {
			a.want(t, 401, "is private")
		} else {
			equal(t, "the answer to a stranger", a.want(t, 200).body, "public")
		}
	}
}

func TestConsoleKeepsPrivateCodeFromAStrangerWhoWaits(t *testing.T) {
	t.Parallel()
	u := shared(t).user(t)
	slow := "import time\nprint('loading')\ntime.sleep(2)\ndef main(): return 'open'\n"
	u.addFunction("f", "python", slow, object{"public": true, "no_check": true})
	waiting := make(chan answer, 1)
	go func() { waiting <- u.public("/f") }()
	testenv.Eventually(t, func() error { return u.api("GET", "/functions/f/logs", nil).is(200, "loading") })
	u.api("PUT", "/functions/f/code", object{"code": "def main(): return 'hush'", "public": false}).want(t, 200)
	u.fn("/f").want(t, 200, "hush")
	if a := <-waiting; a.status != 401 { // the call stays with the version that it came for
		equal(t, "the answer to the stranger", a.want(t, 200).body, "open")
	}
}
