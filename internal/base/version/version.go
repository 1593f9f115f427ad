// Package version says which build of Tenon this is.
package version

import (
	"encoding/json"
	"net/http"
	"runtime/debug"
	"time"
)

// Build describes the binary. Its field names are those in the JSON of Fission's /_version.
type Build struct{ GitCommit, BuildDate, Version string }

// Get returns what the Go toolchain stamped into the binary.
func Get() Build {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return Build{Version: "unknown"}
	}
	build := Build{Version: info.Main.Version}
	for _, setting := range info.Settings {
		switch setting.Key {
		case "vcs.revision":
			build.GitCommit = setting.Value
		case "vcs.time":
			build.BuildDate = setting.Value
		}
	}
	return build
}

// Serve answers /_version.
func Serve(w http.ResponseWriter) {
	now := time.Now()
	zone, _ := now.Zone()
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(map[string]any{
		"Build": Get(), "ServerTime": map[string]any{"Timezone": zone, "CurrentTime": now},
	})
}
