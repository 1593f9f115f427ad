package workload

import (
	"archive/zip"
	"bytes"
	_ "embed" // for the function
	"encoding/json"
	"io/fs"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"github.com/tenon-faas/tenon/test/faults/history"
)

// entry is the function's file in a zip.
const entry = "main.js"

//go:embed function.js
var template string

var versionInCode = regexp.MustCompile(`"Version":(\d+)`)

func (w *Workload) source(stamp history.Stamp) []byte {
	settings, _ := json.Marshal(map[string]any{"witness": w.target.Witness, "stamp": stamp})
	return []byte(strings.Replace(template, `"SETTINGS"`, string(settings), 1))
}

func zipped(source []byte) []byte {
	var out bytes.Buffer
	zipper := zip.NewWriter(&out)
	file, _ := zipper.Create(entry) // a buffer takes everything
	_, _ = file.Write(source)
	_ = zipper.Close()
	return out.Bytes()
}

// versionOf returns 0 unless code, or the file in that zip, is a version of f to the byte.
func (w *Workload) versionOf(f history.Function, code []byte) int {
	if files, err := zip.NewReader(bytes.NewReader(code), int64(len(code))); err == nil {
		code, _ = fs.ReadFile(files, entry)
	}
	if found := versionInCode.FindSubmatch(code); found != nil {
		if version, _ := strconv.Atoi(string(found[1])); bytes.Equal(code, w.source(history.Stamp{Function: f, Version: version})) {
			return version
		}
	}
	return 0
}

// ServeHTTP is the witness. It runs outside all that the faults hit. A run may report itself again, and counts once.
func (w *Workload) ServeHTTP(out http.ResponseWriter, r *http.Request) {
	var report struct {
		Run, Call string
		history.Stamp
	}
	if err := json.NewDecoder(r.Body).Decode(&report); err != nil {
		http.Error(out, err.Error(), http.StatusBadRequest)
		return
	}
	w.Write(func(h *history.History) {
		if _, again := w.witnessed.LoadOrStore(report.Run, nil); !again {
			h.Runs = append(h.Runs, history.Run{At: w.Now(), Call: report.Call, Stamp: report.Stamp})
		}
	})
	out.WriteHeader(http.StatusNoContent)
}
