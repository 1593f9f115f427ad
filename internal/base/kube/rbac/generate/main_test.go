package main

import (
	"os"
	"testing"

	"github.com/tenon-faas/tenon/test/testenv"
)

func TestChartAndDocsMatchTheTable(t *testing.T) {
	files, err := render("../../../../..")
	testenv.Must(t, err)
	for path, want := range files {
		got, err := os.ReadFile(path)
		testenv.Must(t, err)
		if string(got) != want {
			t.Errorf("%s differs from the table; run: go generate ./internal/base/kube/rbac", path)
		}
	}
}
