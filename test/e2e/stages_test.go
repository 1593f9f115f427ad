package e2e

import (
	"cmp"
	"net/url"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/test/testenv"
)

// saysDatabase is Python that answers with a word and $DB_URL, and does not load if that is "broken".
func saysDatabase(word string) string {
	return "import os\nassert os.environ['DB_URL'] != 'broken'\n" +
		"def main(event, context):\n    return '" + word + " ' + os.environ['DB_URL']\n"
}

// atHost calls the root of an app_url.
func (u *user) atHost(appURL any, headers ...string) answer {
	u.t.Helper()
	own, err := url.Parse(appURL.(string))
	testenv.Must(u.t, err)
	return fetch(u.t.Context(), "GET", u.srv.router+"/", nil, append(headers, "Host", own.Host)...)
}

func (u *user) isGone(obj client.Object) error {
	return same(obj.GetName()+" is gone", apierrors.IsNotFound(u.read(obj)), true)
}

func TestAStageHasItsOwnHostAndSecrets(t *testing.T) {
	t.Parallel()
	sh, u := sharedPlain(t).signedInShell(t)
	for name, value := range map[string]string{"DB_URL": "live", "DB_URL_STAGING": "test"} {
		u.api("PUT", "/secrets/"+name, object{"value": value}).want(t, 200)
	}
	u.addFunction("shop", "python", saysDatabase("one"), object{"public": true, "secrets": []string{"DB_URL"}})
	contains(t, sh.run("stage", "set", "shop", "staging", "--secret", "DB_URL=DB_URL_STAGING"), "revision 1, and is private")
	u.api("PUT", "/functions/shop/code", object{"code": saysDatabase("two"), "stage": "staging", "timeout": 9}).want(t, 200)
	host := u.api("GET", "/functions/shop/stages/staging", nil).object(t, 200)["app_url"]
	u.atHost(host).want(t, 401)
	key := bearer(strings.TrimSpace(sh.run("key", "create", "test")))
	u.atHost(host, key...).want(t, 200, "two test")
	u.public("/shop").want(t, 200, "one live")

	contains(t, sh.fails(6, "stage", "set", "shop", "staging", "--secret", "DB_URL-", "-e", "DB_URL=broken", "--public"), "AssertionError")
	u.atHost(host).want(t, 401)
	sh.run("stage", "set", "shop", "staging", "--public")
	u.atHost(host).want(t, 200, "two test")
	contains(t, words(sh.run("stage", "list", "shop")), "staging 2 public DB_URL http")
	u.api("DELETE", "/secrets/DB_URL_STAGING", nil).refused(t, 409, "shop")

	contains(t, sh.run("promote", "shop"), "Promoted shop: revision 2", "~ timeout: 60 → 9")
	u.public("/shop").want(t, 200, "two live")
	equal(t, "the revisions", len(u.api("GET", "/functions/shop/revisions", nil).objects(t)), 2)

	contains(t, sh.run("schedule", "set", "shop", "@yearly", "--stage", "staging"), "calls shop:staging")
	contains(t, sh.fails(5, "stage", "delete", "shop", "staging"), "the schedule shop")
	sh.run("schedule", "set", "shop", "@yearly", "--stage", "production")
	sh.run("stage", "delete", "shop", "staging")
	u.atHost(host).want(t, 404)

	sh.run("promote", "shop", "--revision", "1", "--to", "pr-1")
	u.delete(&fissionv1.Function{ObjectMeta: u.meta("shop")})
	testenv.Eventually(t, func() error { return u.isGone(&fissionv1.FunctionAlias{ObjectMeta: u.meta("shop-pr-1")}) })
}

func TestARolloutSucceedsOrRollsBackByItself(t *testing.T) {
	t.Parallel()
	sh, u := sharedPlain(t).signedInShell(t)
	state := func(function, want string) error {
		return differs(u.api("GET", "/functions/"+function+"/rollout", nil).object(t, 200), object{"state": want})
	}
	for name, code := range map[string]string{"good": pythonSays("new"), "bad": "def main(event, context):\n    raise ValueError\n"} {
		u.addFunction(name, "python", pythonSays("old"), object{"public": true})
		u.api("PUT", "/functions/"+name+"/code", object{"code": code, "preview": true}).want(t, 200)
		contains(t, sh.run("promote", name, "--revision", "2", "--gradual", "--share", "40", "--interval", "1s"),
			"revision 2 has 40% of the calls")
	}
	key := bearer(strings.TrimSpace(sh.run("key", "create", "test")))
	preview := u.api("GET", "/functions/good/revisions/2", nil).object(t, 200)["app_url"]
	testenv.Eventually(t, func() error {
		u.atHost(preview, key...).want(t, 200, "new")
		return lacks(u.api("GET", "/functions/good/rollout", nil).body, "has had no call", `"share":40`)
	})

	waiting := sh.background("rollout", "status", "good", "--wait")
	hasAll := false
	testenv.Eventually(t, func() error {
		if answer := u.public("/good").want(t, 200).body; hasAll && answer != "new" {
			t.Errorf("a call went back to %q", answer)
		}
		u.public("/bad")
		hasAll = state("good", "succeeded") == nil
		return cmp.Or(state("good", "succeeded"), state("bad", "rolled-back"),
			u.isGone(&fissionv1.FunctionAlias{ObjectMeta: u.meta("good-production")}),
			u.isGone(&fissionv1.FunctionAlias{ObjectMeta: u.meta("bad-production")}))
	})
	waiting.await(t, "revision 2 of good has succeeded")
	hasFields(t, u.function("good"), object{"revision": 2, "rollout.share": 100})
	hasFields(t, u.function("bad"), object{"revision": 1, "rollout.share": 0})
	contains(t, sh.fails(6, "rollout", "status", "bad", "--wait"), "calls to revision 2 failed")
	testenv.Eventually(t, func() error { return u.public("/bad").is(200, "old") })

	sh.run("promote", "bad", "--revision", "2", "--gradual", "--share", "100", "--interval", "1h")
	u.public("/bad").want(t, 500)
	sh.run("rollback", "bad")
	u.public("/bad").want(t, 200, "old")
	testenv.Must(t, state("bad", "cancelled"))
}
