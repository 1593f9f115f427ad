package main

import (
	"os"
	"strings"
	"testing"
)

// A file that moves would otherwise drop out of the measured cost in silence.
func TestProfiledPathsExist(t *testing.T) {
	checked := 0
	for _, path := range append(meteringPaths(), requestLogPaths()...) {
		if !strings.HasPrefix(path, "/internal/") {
			continue
		}
		checked++
		if _, err := os.Stat(".." + path); err != nil {
			t.Errorf("%v; update the paths in overhead.go", err)
		}
	}
	if checked == 0 {
		t.Error("no path is one of Tenon's own")
	}
}
