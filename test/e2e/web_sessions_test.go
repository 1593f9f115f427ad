package e2e

import (
	"context"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tenon-faas/tenon/internal/auth/account"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestWebSignOutEndsTheSessionAndItsStreams(t *testing.T) {
	t.Parallel()
	s := shared(t)
	u := s.user(t)
	u.addFunction("f", "nodejs", says("f"))
	leaving, staying := s.visitAs(t, u.token), s.visitAs(t, u.token)
	// Left alone, a stream lasts five minutes.
	ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
	defer cancel()
	logs, err := open(ctx, "GET", s.env["TENON_CONSOLE_URL"]+"/console/ui/api/functions/f/logs?follow=true", nil,
		"Cookie", leaving.cookie, "X-Csrf-Token", leaving.csrf)
	testenv.Must(t, err)
	defer logs.Body.Close()
	equal(t, "the stream's status", logs.StatusCode, 200)

	leaving.signOut()
	for range 6 { // so that each replica is asked, on a cluster
		leaving.script("POST", "/api/keys", object{"scopes": []string{"deploy"}}).refused(t, 401, "signed out")
	}
	leaving.page("/functions").want(t, 303)
	_, _ = io.Copy(io.Discard, logs.Body) // a connection that is cut has ended too
	testenv.Must(t, ctx.Err())
	staying.page("/functions").want(t, 200)

	operator := s.visitAs(t, s.admin.Token)
	operator.page("/operator").want(t, 200)
	operator.signOut()
	operator.script("POST", "/operator/tenants/"+u.name+"/suspend", nil).refused(t, 401, "signed out")
}

func TestWebSessionsAndSignOutsOutlastACrash(t *testing.T) {
	t.Parallel()
	s := startPlain(t, "--demo-logins=false")
	s.client(t, "").send("GET", "/console/signin", nil).want(t, 200, "Nobody can sign up", "--demo-logins")
	leaving, staying := s.visitAs(t, s.admin.Token), s.visitAs(t, s.admin.Token)
	leaving.signOut()
	s.crash(t)
	leaving.script("GET", "/operator/tenants", nil).refused(t, 401, "signed out")
	staying.script("GET", "/operator/tenants", nil).want(t, 200)
	b := s.browse(t)
	b.open("/console/signin")
	b.checkAccessibility("signin-closed")
}

func TestWebMemoryHasAShareForEachTenant(t *testing.T) {
	t.Parallel()
	s := startPlain(t)
	modest, reader := s.user(t), s.user(t)
	modest.addFunction("f", "nodejs", says("modest"))
	// The limit cuts this answer in the middle of a character.
	reader.addFunction("large", "nodejs", `module.exports = () => ({ status: 200, body: "€".repeat(1 << 20) });`)
	reader.addFunction("long", "nodejs", "//"+strings.Repeat("'", 1000<<10)+"\n"+says("long"))
	v := s.visitAs(t, reader.token)
	shown := v.script("POST", "/test/large", object{"method": "GET"}).want(t, 200, `"truncated":true`, "€€€").body
	equal(t, "the test panel's answer is small", len(shown) < 300<<10, true)
	v.page("/functions/long").want(t, 200)

	testenv.Eventually(t, func() error {
		v.beginRequest("GET", "/console/functions/long", 0, "", "Cookie", v.cookie) // a page of 5 MB, which is never read
		return v.page("/functions/long").is(429, "share of the console")
	})
	// Together these ask for many times the whole budget.
	for range 5 {
		writer := s.visitAs(t, s.user(t).token)
		for range 10 {
			writer.beginRequest("POST", "/console/ui/check", 6_000_000, `{"code":"`,
				"Cookie", writer.cookie, "X-Csrf-Token", writer.csrf)
		}
	}
	neighbour := s.visitAs(t, modest.token)
	neighbour.page("/functions/f").want(t, 200, "modest")
	neighbour.script("POST", "/test/f", object{"method": "GET"}).want(t, 200, "modest")
	s.visitAs(t, s.admin.Token).page("/operator").want(t, 200)
	v.signOut()
}

func TestWebOnlyASignInMakesATenant(t *testing.T) {
	t.Parallel()
	s := shared(t)
	u := s.user(t)
	old := s.visitAs(t, u.token)
	u.destroy()
	testenv.Eventually(t, func() error { return old.page("/functions").is(410, "has been deleted") })
	old.page("/welcome").want(t, 410)
	old.script("GET", "/api/ns/status", nil).refused(t, 410, "out of date")
	old.script("POST", "/api/auth", object{"token": u.token}).refused(t, 410, "out of date")
	old.send("POST", "/console/team", "csrf="+old.csrf, "Cookie", old.cookie,
		"Content-Type", "application/x-www-form-urlencoded").want(t, 303)
	equal(t, "the tenant is still gone", apierrors.IsNotFound(u.read(u.object())), true)

	testenv.Eventually(t, func() error { return u.api("POST", "/auth", object{"token": u.token}).is(200) })
	s.visitAs(t, u.token).page("/functions").want(t, 200)
	old.script("PUT", "/api/secrets/A", object{"value": "of the last tenant"}).refused(t, 410, "out of date")
}

func TestWebAnOlderTabUndoesNothing(t *testing.T) {
	t.Parallel()
	u := sharedPlain(t).user(t)
	for _, name := range []string{"A", "B"} {
		u.api("PUT", "/secrets/"+name, object{"value": "hush"}).want(t, 200)
	}
	u.addFunction("f", "nodejs", says("f"), object{"public": true, "methods": []string{"GET", "POST"}, "secrets": []string{"A"}})
	b := u.srv.browse(t)
	b.signIn(u.token)
	b.open("/console/functions/f#settings")
	b.click("#general .primary")
	b.awaitText("#toast", "Nothing was changed")

	u.api("PATCH", "/functions/f", object{"public": false, "methods": []string{"GET"}, "secrets": []string{}}).want(t, 200)
	b.fill("[name=timeout]", "7")
	b.click("#general .primary")
	b.awaitText("#toast", "settings are saved")
	hasFields(t, u.function("f"), object{"public": false, "timeout": 7, "methods": []string{"GET"}})
	b.click("#secrets [value=B]")
	b.click("#secrets button")
	b.awaitText("#toast", "secrets are saved")
	hasFields(t, u.function("f"), object{"secrets": []string{"B"}})

	b.fill("#general [name=route]", "/elsewhere")
	b.click("#general .primary")
	testenv.Eventually(t, func() error { return u.fn("/elsewhere").is(200) })
	b.mustEval("#general .primary", "")
	b.fill("#general [name=route]", "")
	b.click("#general .primary")
	b.mustEval(`#general [name=route][value$="/f"]`, "")
	u.fn("/f").want(t, 200)

	b.click("#code-tab")
	b.write(says("of the older tab"))
	u.api("DELETE", "/functions/f", nil).want(t, 200)
	u.addFunction("f", "nodejs", says("made again"))
	b.save()
	b.awaitText("#confirm", "deleted", "made again")
	u.fn("/f").want(t, 200, "made again")
	b.confirm()
	b.awaitText("#progress", "Revision 2 is live")

	// With no script, a form goes nowhere. A browser that submits one begins to navigate in its next task.
	b.call(chromedp.Call(b.ctx, network.SetBlockedURLs, network.SetBlockedURLsParams{
		URLPatterns: []*network.BlockPattern{{URLPattern: "*://*:*/*/main.js", Block: true}},
	}))
	b.open("/console/secrets")
	went, err := chromedp.Run(b.ctx, chromedp.Evaluate[string](`new Promise((resolve) => {
		navigation.onnavigate = (event) => { event.preventDefault(); resolve(event.destination.url); };
		const form = document.querySelector("#set-secret");
		form.elements._name.value = form.elements.value.value = "HUSH";
		form.requestSubmit();
		setTimeout(() => resolve("nowhere, with " + form.elements.value.value), 200);
	})`, chromedp.EvalAwaitPromise))
	testenv.Must(t, err)
	equal(t, "where the form went", went, "nowhere, with HUSH")
}

func TestWebAnOlderTabSaysThatItIsOutOfDate(t *testing.T) {
	t.Parallel()
	s := sharedPlain(t)
	teams := []string{unique("tenon-a"), unique("tenon-b")}
	token := sharedIssuer.Token(unique("member"), object{"groups": teams})
	s.signIn(t, token)
	older := s.browse(t)
	older.signIn(token)
	older.open("/console/usage")
	downloaded, err := chromedp.Run(older.ctx, chromedp.Evaluate[string](`new Promise((resolve) => {
		navigation.onnavigate = (event) => {
			event.preventDefault();
			navigation.onnavigate = null;
			resolve(fetch(event.destination.url).then((response) => response.text()));
		};
		const click = () => document.body.dataset.ready ? document.querySelector("#export").click() : setTimeout(click, 20);
		click();
	})`, chromedp.EvalAwaitPromise))
	testenv.Must(t, err)
	contains(t, downloaded, "start,tenant")

	newer := older.sibling()
	newer.open("/console/secrets")
	newer.choose("[name=team]", teams[1])
	newer.click(`[action="/console/team"] button`)
	newer.awaitText("h1", "Create your first function")
	second := &testNamespace{t, s, account.NamespaceOf("group:" + teams[1])}
	second.deleteAtEnd()

	older.click("#export")
	older.awaitText("#stale", "out of date", "switched teams")
	older.checkAccessibility("out-of-date-note")
	older.click(`a[href^="?month="]`)
	older.awaitText("main", "Out of date", teams[1])
	older.checkAccessibility("out-of-date")
	older.click(`nav a[href="/console/secrets"]`)
	older.awaitText("h1", "Secrets")

	second.destroy()
	older.fill("[name=_name]", "A")
	older.fill("[name=value]", "hush")
	older.click("#set-secret .primary")
	older.awaitText("#set-secret [data-problem]", "out of date", "has been deleted")
	newer.open("/console/functions")
	newer.awaitText("main", "This tenant has been deleted", "Sign in again")
	newer.checkAccessibility("deleted")
}
