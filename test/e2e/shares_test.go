package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/tenon-faas/tenon/test/testenv"
)

// greedyJS fails, floods its log or holds the call open, as the query says.
const greedyJS = `const { PassThrough } = require("stream");
module.exports = async ({ request }) => {
  if (request.query.fail) return { status: 500, body: "failed" };
  if (request.query.flood) for (let i = 0; i < 6000; i++) console.log("x".repeat(1000));
  if (!request.query.hold) return { status: 200, body: "done" };
  const body = new PassThrough();
  body.write("open\n");
  return { status: 200, body };
};`

// The greedy tenant reaches one limit after another, and stays at each. Its plan is small, so that it reaches them
// soon.
func TestAModestTenantGoesOnBesideOneThatTakesAllItCan(t *testing.T) {
	t.Parallel()
	s := shared(t)
	greedy, modest := s.user(t), s.user(t)
	modest.addFunction("f", "nodejs", says("modest"))
	greedy.setOwnPlanAndWait(object{
		"quotas": object{"functions": 3, "storage": "1Mi"},
		"calls":  object{"inFlight": 3},
		"async":  object{"calls": 4, "tries": 1},
	})
	greedy.addFunction("f", "nodejs", greedyJS, object{"public": true, "timeout": 600})
	create := func(name string, zip []byte) answer {
		return greedy.upload("POST", "/functions", zip, "name", name, "language", "python")
	}

	for _, take := range []struct {
		what string
		all  func()
	}{
		{"logs", func() {
			// On a busy machine the first flood may meet another limit first: that of the lines that wait for storage.
			testenv.Eventually(t, func() error {
				greedy.fn("/f?flood=1").want(t, 200)
				return lacks(logText(greedy.awaitLog("f")), "dropped: the instance printed more than")
			})
		}},
		{"stored calls", func() {
			testenv.Eventually(t, func() error {
				return greedy.send("GET", "/fn/f?fail=1", nil, prefer, respondAsync).is(429, "stored calls")
			})
		}},
		{"storage", func() {
			create("large", bulkyZip(t, "large", 800)).want(t, 201)
			create("larger", bulkyZip(t, "larger", 800)).refused(t, 403, "quota of storage")
		}},
		{"builds and objects", func() {
			slow := files{"index.js": says("slow"), "package.json": `{"scripts": {"postinstall": "sleep 600"}}`}
			form, contentType := formOf(testenv.Zip(t, slow), "name", "slow", "language", "nodejs")
			greedy.api("POST", "/functions", form, "Content-Type", contentType, prefer, "wait=0").want(t, 202)
			greedy.awaitBuild("slow-pkg", "running")
			create("more", bulkyZip(t, "more", 1)).refused(t, 403, "quota of functions")
		}},
		{"calls in flight", func() {
			testenv.Eventually(t, func() error {
				response, err := open(t.Context(), "GET", s.router+greedy.prefix+"/f?hold=1", nil)
				if err != nil {
					return err
				}
				t.Cleanup(func() { _ = response.Body.Close() })
				return same("the status", response.StatusCode, http.StatusTooManyRequests)
			})
		}},
	} {
		take.all()
		modest.checkStillWorks()
		if t.Failed() {
			t.Fatalf("that was once the greedy tenant had taken its share of %s", take.what)
		}
	}

	marker := unique("printed")
	built := files{
		"index.js":     fmt.Sprintf("module.exports = async () => { console.log(%q); return { status: 200, body: 'built' }; };", marker),
		"package.json": `{"scripts": {"postinstall": "true"}}`,
	}
	modest.upload("PUT", "/functions/f/archive", testenv.Zip(t, built)).want(t, 200)
	modest.fn("/f").want(t, 200, "built")
	modest.awaitLog("f", marker)
	id, _ := modest.send("GET", "/fn/f", nil, prefer, respondAsync).accepted(t)
	modest.awaitCall(id, object{"state": "done"})
}
