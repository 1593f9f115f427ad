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

// source returns the code of one version of a function.
func (w *Workload) source(stamp history.Stamp) []byte {
	settings, _ := json.Marshal(map[string]any{"observer": w.target.Observer, "stamp": stamp})
	return []byte(strings.Replace(template, `"SETTINGS"`, string(settings), 1))
}

func zipped(source []byte) []byte {
	var out bytes.Buffer
	zipper := zip.NewWriter(&out)
	file, _ := zipper.Create(entry) // writes to a buffer cannot fail
	_, _ = file.Write(source)
	_ = zipper.Close()
	return out.Bytes()
}

// versionOf returns the version of f that code is, byte for byte, or 0 if it is none. code may be a zip.
func (w *Workload) versionOf(f history.Function, code []byte) int {
	if files, err := zip.NewReader(bytes.NewReader(code), int64(len(code))); err == nil {
		code, _ = fs.ReadFile(files, entry)
	}
	if found := versionInCode.FindSubmatch(code); found != nil {
		version, _ := strconv.Atoi(string(found[1]))
		if bytes.Equal(code, w.source(history.Stamp{Function: f, Version: version})) {
			return version
		}
	}
	return 0
}

// ServeHTTP is the observer, to which functions report each call that they run. It is in the test's process, which no
// fault hits. A function may repeat a report, which then counts once.
func (w *Workload) ServeHTTP(out http.ResponseWriter, r *http.Request) {
	var report struct {
		Run, Call string
		history.Stamp
		Setting int
	}
	if err := json.NewDecoder(r.Body).Decode(&report); err != nil {
		http.Error(out, err.Error(), http.StatusBadRequest)
		return
	}
	w.Write(func(h *history.History) {
		if _, again := w.seenRuns.LoadOrStore(report.Run, nil); !again {
			run := history.Run{At: w.Now(), Call: report.Call, Stamp: report.Stamp, Setting: report.Setting}
			h.Runs = append(h.Runs, run)
		}
	})
	out.WriteHeader(http.StatusNoContent)
}
