package mirror

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"

	"go.uber.org/goleak"

	"github.com/tenon-faas/tenon/test/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestGateway(t *testing.T) {
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "operator" || password != "p@ss" || r.Header.Get("Cookie") != "" {
			t.Errorf("the mirror got the headers %v", r.Header)
		}
		w.Header().Set("Set-Cookie", "session=operator")
		link := "http://" + r.Host + "/repo/files/a"
		switch r.URL.Path {
		case "/repo/moved":
			http.Redirect(w, r, link, http.StatusFound)
		case "/repo/files/a":
			_, _ = io.WriteString(w, link) // a package is passed on as it is
		default:
			w.Header().Set("Content-Type", "application/json")
			_, _ = fmt.Fprintf(w, `["%s","%s","%s","%s"]`, r.RequestURI, link, strings.ReplaceAll(link, "/", `\/`),
				strings.Replace(link, "//", "//operator:p%40ss@", 1))
		}
	}))
	defer upstream.Close()
	gateway, err := New(strings.Replace(upstream.URL, "//", "//operator:p%40ss@", 1) + "/repo/simple/")
	testenv.Must(t, err)
	defer gateway.Close()
	if got := gateway.URL("http://local"); got != "http://local/repo/simple" {
		t.Errorf("the URL is %s", got)
	}

	for _, tt := range []struct {
		method, path string
		status       int
		want         string
	}{
		{"GET", "/repo/@scope%2fa?b=c", 200, `["/repo/@scope%2fa?b=c","http://local/repo/files/a",` +
			`"http://local/repo/files\/a","http://local/repo/files/a"]`},
		{"GET", "/repo/moved", 302, "http://local/repo/files/a"},
		{"GET", "/repo/files/a", 200, upstream.URL + "/repo/files/a"},
		{"PUT", "/repo/simple/a", 405, "only read"},
		{"GET", "/admin", 403, "below /repo/"},
		{"GET", "/repository", 403, ""},
		{"GET", "/repo/../admin", 403, ""},
		{"GET", "/repo/%2e%2e%2fadmin", 403, ""},
		{"GET", "/repo/%252e%252e/admin", 403, ""},
		{"GET", "/repo/..;/admin", 403, ""},
		{"GET", "/repo/a%5c..%5c..%5cadmin", 403, ""},
		{"GET", "/repo//-/npm/v1/tokens", 403, ""},
	} {
		request, got := httptest.NewRequest(tt.method, "http://local"+tt.path, nil), httptest.NewRecorder()
		request.Header.Set("Cookie", "a=b")
		request.SetBasicAuth("tenant", "other")
		gateway.ServeHTTP(got, request)
		text := got.Header().Get("Location") + got.Body.String()
		if got.Code != tt.status || !strings.Contains(text, tt.want) || got.Header().Get("Set-Cookie") != "" {
			t.Errorf("%s %s = %d %q, %v; want %d %q", tt.method, tt.path, got.Code, text, got.Header(), tt.status, tt.want)
		}
	}

	upstream.Close()
	got := httptest.NewRecorder()
	gateway.ServeHTTP(got, httptest.NewRequest("GET", "http://local/repo/a", nil))
	if body := got.Body.String(); got.Code != 502 || !strings.Contains(body, "does not answer") || strings.Contains(body, "ss@") {
		t.Errorf("a mirror that is down gave %d %q", got.Code, body)
	}
}

// A listing that arrives in pieces must give the same result as replacing its links all at once.
func FuzzReplacing(f *testing.F) {
	f.Add(`{"a":"https://m/r/x","b":"https:\/\/m\/r\/y"} https://m/r/`)
	f.Add(`"`)
	gateway, err := New("https://m/r")
	testenv.Must(f, err)
	links := gateway.Links("http://local")
	f.Fuzz(func(t *testing.T, listing string) {
		from := bufio.NewReaderSize(iotest.OneByteReader(strings.NewReader(listing)), len(listing)+1)
		testenv.Must(t, iotest.TestReader(&linkRewriter{from: from, links: links}, []byte(links.Replace(listing))))
	})
}
