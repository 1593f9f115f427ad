package e2e

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/tenon-faas/tenon/test/testenv"
)

// beginRequest sends the head of a request to the console and the start of its body, and reads nothing.
func (u *user) beginRequest(method, path string, length int, body string, headers ...string) net.Conn {
	u.t.Helper()
	console, err := url.Parse(u.srv.env["TENON_CONSOLE_URL"])
	testenv.Must(u.t, err)
	address := net.JoinHostPort(console.Hostname(), cmp.Or(console.Port(), "80"))
	conn, err := new(net.Dialer).DialContext(u.t.Context(), "tcp", address)
	testenv.Must(u.t, err)
	u.t.Cleanup(func() { _ = conn.Close() })
	head := fmt.Sprintf("%s %s HTTP/1.1\r\nHost: %s\r\nX-Auth-Token: %s\r\nContent-Length: %d\r\n", method, path, address, u.token, length)
	for i := 0; i < len(headers); i += 2 {
		head += headers[i] + ": " + headers[i+1] + "\r\n"
	}
	_, err = io.WriteString(conn, head+"\r\n")
	testenv.Must(u.t, err)
	if body != "" {
		go func() { _, _ = io.WriteString(conn, body) }() // the console may leave it unread
	}
	return conn
}

// newKey returns the tenant with a new API key, and that key's id.
func (u *user) newKey(scopes ...string) (*user, string) {
	u.t.Helper()
	key := u.api("POST", "/keys", object{"scopes": scopes}).object(u.t, 201)
	return u.as(key["key"].(string)), key["id"].(string)
}

// checkStillWorks checks that a tenant can sign in, deploy, call and read logs. The tenant must have a function named f.
func (u *user) checkStillWorks() {
	u.t.Helper()
	marker := unique("word")
	u.api("POST", "/auth", object{"token": u.token}).want(u.t, 200)
	u.api("PUT", "/functions/f/code", object{"code": says(marker)}).want(u.t, 200)
	u.upload("PUT", "/functions/f/archive", testenv.Zip(u.t, files{"main.js": says(marker)})).want(u.t, 200)
	u.api("POST", "/functions/f/invoke", nil).want(u.t, 200, marker)
	u.api("GET", "/functions/f/logs", nil).want(u.t, 200)
	u.api("GET", "/overview", nil).want(u.t, 200)
}

const largeAnswerJS = `const body = Buffer.alloc(8 << 20, "<"); module.exports = () => ({ status: 200, body });`

func TestConsoleMemoryHasAShareForEachTenant(t *testing.T) {
	t.Parallel()
	s := startPlain(t)
	modest, reader := s.user(t), s.user(t)
	modest.addFunction("f", "nodejs", says("modest"))
	reader.addFunction("large", "nodejs", largeAnswerJS)
	key, keyID := reader.newKey("invoke")
	invokeLarge := func() answer { return key.api("POST", "/functions/large/invoke", nil) }
	for _, a := range concurrently(3, invokeLarge) {
		equal(t, "the length of an answer", len(a.object(t, 200)["response_raw"].(string)), 8<<20)
	}
	hasFields(t, reader.api("POST", "/functions/large/invoke", nil, "X-Invoke-Limit", "65536").object(t, 200),
		object{"truncated": true, "response_raw": strings.Repeat("<", 65536)})

	for range 6 {
		key.beginRequest("POST", "/console/api/functions/large/invoke", 0, "")
	}
	writers := []*user{s.user(t), s.user(t), s.user(t)}
	testenv.Eventually(t, func() error {
		return reader.api("GET", "/functions/large", nil).is(429, "share of the console's memory")
	})
	equal(t, "Retry-After", invokeLarge().refused(t, 429, "share").header.Get("Retry-After"), "1")
	reader.api("DELETE", "/keys/"+keyID, nil).want(t, 200)

	// Together these requests ask for many times the console's memory budget, and for every upload slot.
	for _, u := range writers {
		for range 10 {
			u.beginRequest("POST", "/console/api/functions", 6_000_000, `{"code":"`)
		}
	}
	for range 8 {
		u := s.user(t)
		for range 16 {
			u.beginRequest("POST", "/console/api/functions", 1_000_000, "", "Content-Type", "multipart/form-data; boundary=b")
		}
	}
	for range 300 {
		s.client(t, "").beginRequest("POST", "/console/api/auth", 60_000, `{"token":"`)
	}
	modest.checkStillWorks()
	modest.api("PATCH", "/functions/f", `{"methods":[`+strings.Repeat(`"",`, 5000)+`""]}`).refused(t, 400, "fields and items")
}

func TestConsoleHoldsATenantToItsRate(t *testing.T) {
	t.Parallel()
	greedy, modest := sharedPlain(t).user(t), sharedPlain(t).user(t)
	modest.addFunction("f", "nodejs", says("modest"))
	greedy.addFunction("f", "nodejs", says("greedy"))
	key, keyID := greedy.newKey("deploy")
	greedy.setOwnPlanAndWait(object{"console": object{"changesPerSecond": 1, "readsPerSecond": 1}})
	greedy.api("GET", "/quota", nil).want(t, 200, `"console.changesPerSecond","unit":"count","limit":1}`)
	for method, kind := range map[string]string{"PATCH": "changes", "GET": "reads"} {
		var refused answer
		testenv.Eventually(t, func() error {
			for _, a := range concurrently(16, func() answer { return key.api(method, "/functions/f", object{}) }) {
				if a.status == 429 {
					refused = a
				}
			}
			return refused.is(429, "rate of 1 "+kind+" a second")
		})
		equal(t, "Retry-After", refused.header.Get("Retry-After"), "1")
	}
	loops := &load{}
	loops.start(t, 4, func() answer { return key.api("PATCH", "/functions/f", object{}) })
	defer loops.end()
	modest.checkStillWorks()
	greedy.fn("/f").want(t, 200, "greedy")
	greedy.api("GET", "/keys", nil).want(t, 200, keyID)
	greedy.api("DELETE", "/keys/"+keyID, nil).want(t, 200)
}

// openStream begins a GET at the console, and returns a channel that is closed when the console ends the response.
func (u *user) openStream(path string, status int, headers ...string) <-chan struct{} {
	u.t.Helper()
	from := bufio.NewReader(u.beginRequest("GET", path, 0, "", headers...))
	response, err := http.ReadResponse(from, nil) //nolint:bodyclose // the goroutine below closes it
	testenv.Must(u.t, err)
	equal(u.t, "the status of "+path, response.StatusCode, status)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		defer response.Body.Close()
		if status == http.StatusSwitchingProtocols {
			_, _ = io.Copy(io.Discard, from)
		}
		_, _ = io.Copy(io.Discard, response.Body)
	}()
	return ended
}

func TestConsoleEndsTheStreamsOfADeadCredential(t *testing.T) {
	t.Parallel()
	u := shared(t).user(t)
	forever := object{"timeout": 3600}
	u.addFunction("silent", "nodejs", `module.exports = ({ response }) => new Promise(() => response.write("begun"));`, forever)
	u.addFunction("socket", "nodejs", `module.exports = (ws, clients) => {};`, forever)
	streamsOf := func(u *user) []<-chan struct{} {
		return []<-chan struct{}{
			u.openStream("/console/api/functions/silent/logs?follow=true", 200),
			u.openStream("/fn/silent", 200),
			u.openStream("/fn/socket", 101, "Connection", "Upgrade", "Upgrade", "websocket",
				"Sec-WebSocket-Version", "13", "Sec-WebSocket-Key", "AAAAAAAAAAAAAAAAAAAAAA=="),
		}
	}
	ended := func(streams []<-chan struct{}) (count int) {
		for _, stream := range streams {
			select {
			case <-stream:
				count++
			default:
			}
		}
		return count
	}
	key, keyID := u.newKey("read", "invoke")
	keys, owners := streamsOf(key), streamsOf(u)

	u.api("DELETE", "/keys/"+keyID, nil).want(t, 200)
	testenv.Eventually(t, func() error { return same("the key's streams that have ended", ended(keys), 3) })
	equal(t, "the owner's streams that have ended", ended(owners), 0)

	u.delete(u.object())
	testenv.Eventually(t, func() error { return same("the owner's streams that have ended", ended(owners), 3) })
}
