package async

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/tenon-faas/tenon/test/testenv"
)

func TestPreferences(t *testing.T) {
	for lines, want := range map[string]string{
		"respond-async":                                                  `true 0 ""`,
		" RESPOND-ASYNC ; Tries = \"2\"":                                 `true 2 ""`,
		"wait=10,respond-async;other,, handling=lenient":                 `true 0 "wait=10, handling=lenient"`,
		"return=minimal\nrespond-async; tries=3\nrespond-async; tries=1": `true 3 "return=minimal"`,

		`note="a\", respond-async"`: `false 0 "note=\"a\\\", respond-async\""`,
		"respond-asynchronously":    `false 0 "respond-asynchronously"`,
		";":                         `false 0 ";"`,
	} {
		header := http.Header{PreferHeader: strings.Split(lines, "\n")}
		asked := Asked(header)
		tries, err := TakePreference(header)
		testenv.Must(t, err)
		testenv.Equal(t, lines, fmt.Sprintf("%t %d %q", asked, tries, header.Get(PreferHeader)), want)
	}
	for _, tries := range []string{"", "=0", "=-1", "=1.5", "=99999999999999999999"} {
		_, err := TakePreference(http.Header{PreferHeader: {"respond-async; tries" + tries}})
		refused(t, err, http.StatusBadRequest, "whole number")
	}
}

// A delivery that asked to be stored again would never run.
func FuzzPreferenceIsTakenWhole(f *testing.F) {
	f.Add(`a="b, respond-async`, `respond-async; tries=2, x=", respond-async, "`)
	f.Add("respond-async", "respond-async,respond-async")
	f.Fuzz(func(t *testing.T, first, second string) {
		header := http.Header{PreferHeader: {first, second}}
		_, _ = TakePreference(header)
		if Asked(header) {
			t.Errorf("%q still asks", header)
		}
	})
}

func FuzzStoredText(f *testing.F) {
	f.Add("caf\xe9 é \x00<\u2028")
	f.Add("uid.call.abc.held.dead.17.1024.-.a.b")
	f.Add("1700000000000-abcdefghijklmnopqrstuvwxyz")
	f.Fuzz(func(t *testing.T, text string) {
		var back latin1
		data, _ := json.Marshal(latin1(text))
		if err := json.Unmarshal(data, &back); err != nil || string(back) != text {
			t.Errorf("%q came back as %q: %v", text, back, err)
		}
		if e, ok := parseEntry(text); ok && !strings.HasPrefix(text, strings.TrimSuffix(versionsOf(e.tenant, e.id), ">")) {
			t.Errorf("%q was read as %+v", text, e)
		}
		if q, err := ParseQuery(url.Values{"before": {text}}); err == nil && strings.ContainsAny(q.before.id, ".*> ") {
			t.Errorf("%q was taken", text)
		}
	})
}

func TestNoResultHasATypeThatABrowserRuns(t *testing.T) {
	const bytes = "application/octet-stream"
	for given, want := range map[string]string{
		"application/json": "application/json", "image/png": "image/png",
		"Application/Problem+JSON; charset=utf-8": "application/problem+json; charset=utf-8",
		"text/html; charset=latin1":               "text/plain; charset=latin1", "text/javascript": "text/plain", "text/css": "text/plain",
		"image/svg+xml": bytes, "application/javascript": bytes, "application/xhtml+xml": bytes, "application/pdf": bytes,
		"": bytes, "image/png, text/html": bytes,
		`application/json; x="a, text/html"`: "application/json",
	} {
		testenv.Equal(t, given, safeContentType(given), want)
	}
}

func TestABodyThatIsCutInACharacterIsStillText(t *testing.T) {
	text := "x" + strings.Repeat("€", previewSize/3+1) + "y"
	for _, body := range []string{text, "xx" + text} {
		m := &CallMessage{Size: int64(len(body)) + 1}
		testenv.Must(t, m.fill(strings.NewReader("x"+body)))
		testenv.Equal(t, "it is shown as text", len(m.Body) > previewSize-3 && m.BodyBase64 == nil, true)
	}
	m := &CallMessage{Size: 2}
	testenv.Must(t, m.fill(strings.NewReader("a\xe2")))
	testenv.Equal(t, "a whole body that is no text", string(m.BodyBase64), "a\xe2")
}
