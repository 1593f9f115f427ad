package web

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"sync"
)

//go:embed static
var static embed.FS

// editorBundle is the file that holds CodeMirror. It exists only if `make editor` ran before the build.
const editorBundle = "editor.bundle.js"

// assets serves the scripts and styles. Their path has a digest of their content, so that browsers can cache them for
// ever.
type assets struct {
	path  string
	files map[string]asset
}

type asset struct {
	plain  []byte
	zipped func() []byte
}

func newAssets() *assets {
	a := &assets{files: map[string]asset{}}
	sum := sha256.New()
	entries, _ := fs.ReadDir(static, "static") // they are embedded
	for _, entry := range entries {
		data, _ := static.ReadFile("static/" + entry.Name())
		sum.Write(data)
		a.files[entry.Name()] = asset{data, sync.OnceValue(func() []byte { return compress(data) })}
	}
	a.path = fmt.Sprintf("%s/static/%.6x/", root, sum.Sum(nil))
	return a
}

func compress(data []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write(data)
	_ = w.Close()
	return out.Bytes()
}

func (a *assets) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	file, ok := a.files[r.PathValue("name")]
	if !ok {
		http.NotFound(w, r)
		return
	}
	contentTypes := map[string]string{".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
	header := w.Header()
	header.Set("Content-Type", contentTypes[path.Ext(r.URL.Path)]+"; charset=utf-8")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Vary", "Accept-Encoding")
	// During an upgrade, a page of one release may ask the other release for a file. That response must not be cached
	// under the first release's path.
	header.Set("Cache-Control", "no-store")
	if strings.HasPrefix(r.URL.Path, a.path) {
		header.Set("Cache-Control", "public, max-age=31536000, immutable")
	}
	data := file.plain
	if strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
		header.Set("Content-Encoding", "gzip")
		data = file.zipped()
	}
	_, _ = w.Write(data)
}
