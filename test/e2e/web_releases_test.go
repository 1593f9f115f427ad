package e2e

import (
	"fmt"
	"testing"

	"github.com/tenon-faas/tenon/test/testenv"
)

// usersPython serves /users/{id}. It fails for the user 0, at line 7.
func usersPython(release string) string {
	return fmt.Sprintf(`import os

def main(event, context):
    user = event.params["id"]
    print("looking for", user)
    if user == "0":
        raise LookupError("no such user")
    return {"9": user, "1": 10.0, "name": event.query.get("name"), "db": os.environ["DB"], "release": %q}
`, release)
}

func TestWebFromStagingToProduction(t *testing.T) {
	t.Parallel()
	u := sharedPlain(t).user(t)
	u.api("PUT", "/secrets/DB_STAGING", object{"value": "staging-db"}).want(t, 200)
	made := u.addFunction("users", "python", usersPython("first"), object{"route": "/users/{id}", "env": object{"DB": "live-db"}})
	b := u.srv.browse(t)
	b.signIn(u.token)
	b.open("/console/functions/users")

	// The test panel gives what the public URL gives.
	b.click("#test .request button")
	b.awaitText("#answer-body", "\"9\": \"1\"", "10.0")
	b.test("/users/100%?name=José")
	b.awaitText("#answer-body", `"100%"`, `Jos`)
	omits(t, b.text("#answer-body"), "Ã", `\u00c3`)
	b.test(made["app_url"].(string) + "/users/7")
	b.awaitText("#answer-log", "looking for 7")
	omits(t, b.text("#answer-log"), "looking for 1")
	b.test("/users/0")
	b.awaitText("#findings", "Go to line 7", "no such user")
	b.test("/users/8")
	b.awaitText("#answer-log", "looking for 8")
	omits(t, b.text("#deploy"), "Go to line")

	// A failed request leads to its lines.
	b.click("#requests-tab")
	b.awaitText("#requests-panel", "/users/8", "/users/0", "500")
	b.checkAccessibility("requests")
	b.click("#only-failed")
	b.awaitText("#only-failed[aria-current]")
	omits(t, b.text("#requests-panel"), "/users/8")
	b.click("#requests-panel [data-request]")
	b.awaitText("#log", "looking for 0", "LookupError")
	omits(t, b.text("#log"), "looking for 8")
	b.fill("#log-request", "")
	b.awaitText("#log", "looking for 7", "looking for 8")

	b.click("#stages-tab")
	b.fill("#add-stage [name=_stage]", "staging")
	b.click("#add-stage .primary")
	b.click("#stage-staging-settings summary")
	b.click("#stage-staging-secrets summary")
	b.fill("#stage-staging-secret [name=_name]", "DB")
	b.click("#stage-staging-secret button")
	b.awaitText("#stage-staging", "Revision 1", "Private", "From the secret DB_STAGING")
	b.click("#code-tab")
	b.write(usersPython("second"))
	b.choose("#deploy-target", "staging")
	b.save()
	b.awaitText("#progress", "Revision 2 is live in staging")
	b.choose("#test-target", "staging")
	b.test("/users/2")
	b.awaitText("#answer-body", "second", "staging-db")
	b.choose("#test-target", "#2")
	b.test("/users/3")
	b.awaitText("#answer-body", "second", "live-db")
	u.fn("/users/1").want(t, 200, "first", "live-db")

	b.click("#stages-tab")
	b.checkAccessibility("stages")
	rollOut := func() {
		b.click(`[aria-label="Promote staging"]`)
		b.click("#promote-gradually input")
		b.fill(`[name="rollout/share"]`, "25")
		b.fill(`[name="rollout/interval"]`, "1h")
	}
	rollOut()
	b.checkAccessibility("promote")
	b.click("#promote .primary")
	b.awaitText("#rollout", "Revision 2 is being rolled out", "25% of the calls")
	b.click("#cancel-rollout")
	b.confirm("give revision 1 all calls")
	b.awaitText("#last-rollout", "Cancelled")
	rollOut()
	b.click("#promote .primary")
	b.awaitText("#rollout", "25%")
	b.click("#revisions-tab")
	b.click("#revision-2")
	b.awaitText("#revision-shown", "staging", "Preview address", "live-db", `"second"`)
	b.checkAccessibility("rollout")
	b.click("#finish-rollout")
	b.confirm()
	b.awaitText("#head .facts", "Revision 2")
	u.fn("/users/1").want(t, 200, "second", "live-db")

	b.click("#schedules-tab")
	b.fill("[name=cron]", "@daily")
	b.choose("#schedule-stage select", "staging")
	b.click("#add-schedule .primary")
	b.awaitText("#schedule-list", "in staging")
	u.api("DELETE", "/timetriggers/users-schedule", nil).want(t, 200)
	b.click("#code-tab")
	b.choose("#deploy-target", "staging")
	b.click("#stages-tab")
	b.click(`[aria-label="Delete the stage staging"]`)
	b.confirm()
	b.awaitText("#toast", "stage is deleted")
	hasFields(t, u.function("users"), object{"stages": []string{}})
	b.click("#code-tab")
	equal(t, "where a save goes once its stage is gone", b.mustEval("#deploy-target", "return e.selectedOptions[0].text"), "As a preview")

	// Among many revisions, a comparison is in view, and has the settings.
	for timeout := 11; timeout < 18; timeout++ {
		u.api("PATCH", "/functions/users", object{"timeout": timeout}).want(t, 200)
	}
	b.open("/console/functions/users#revisions")
	b.mustEval("#compare-1", "e.scrollIntoView()")
	b.click("#compare-1")
	b.awaitText("#revision-shown", "-Timeout: 60 s", "+Timeout: 17 s", `"first"`, `"second"`)
	testenv.Eventually(t, func() error {
		inView := b.mustEval("#revision-shown h2", "const { top } = e.getBoundingClientRect(); return top >= 0 && top < innerHeight")
		return same("the comparison is in view", inView, "true")
	})

	b.click("#code-tab")
	b.click("#test summary")
	b.fill("#test [name=headers]", "Prefer: respond-async")
	b.test("/users/9")
	b.awaitText("#verdict", "202", "See its result")

	b.write("import missing_module\n" + usersPython("third"))
	b.save()
	b.awaitText("#deploy", "Go to line 1", "missing_module", "serves on")
	u.fn("/users/1").want(t, 200, "second")
	b.click("#no-check")
	b.confirm("although it does not load")
	b.awaitText("#progress", "is live")
	u.fn("/users/1").want(t, 502, "missing_module")
}
