package goserver

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestAPanicNeverPassesForAnAnswer(t *testing.T) {
	server := httptest.NewServer(guard(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/midway" {
			_, _ = io.WriteString(w, "half")
		}
		panic("oh")
	})))
	defer server.Close()
	for path, whole := range map[string]bool{"/at-once": true, "/midway": false} {
		response, err := server.Client().Get(server.URL + path)
		if err != nil {
			t.Fatal(err)
		}
		body, err := io.ReadAll(response.Body)
		_ = response.Body.Close()
		if (err == nil) != whole || whole && response.StatusCode != http.StatusInternalServerError {
			t.Errorf("%s gives %s, %q and the error %v", path, response.Status, body, err)
		}
	}
}
