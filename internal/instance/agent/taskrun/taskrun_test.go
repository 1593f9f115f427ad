package taskrun

import (
	"archive/tar"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tenon-faas/tenon/internal/instance/agent/link"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestRun(t *testing.T) {
	for _, tt := range []struct {
		argv           []string
		status         int
		output, result string
	}{
		{[]string{"/build"}, 0, "in source, mint", "tool 755 ,"},
		{[]string{"./link", "more"}, 0, "in source, mint more", "tool 755 ,"},
		{[]string{"sh", "-c", "ln -s a ../out/b"}, 0, "", "b 777 a,"},
		{[]string{"sh", "-c", "echo oh >&2; exit 3"}, 3, "oh", ""},
		{[]string{"sh", "-c", "kill -9 $$"}, 137, "", ""},
		{[]string{"absent"}, 127, "cannot be started", ""},
	} {
		t.Run(strings.Join(tt.argv, " "), func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "task")
			for _, name := range []string{"source", "tools", "out"} {
				testenv.Must(t, os.MkdirAll(filepath.Join(dir, name), 0o755))
			}
			const script = "#!/bin/sh\necho in ${PWD##*/}, $FLAVOUR $1; : >../out/tool; chmod 755 ../out/tool"
			testenv.Must(t, os.WriteFile(dir+"/tools/build", []byte(script), 0o755))
			testenv.Must(t, os.Symlink("../tools/build", dir+"/source/link"))
			t.Chdir(dir)
			t.Setenv("PATH", os.Getenv("PATH")) // so that they are put back
			t.Setenv("TMPDIR", t.TempDir())
			t.Setenv("FLAVOUR", "the image's")

			spec, _ := json.Marshal(link.Task{
				Argv: tt.argv, Env: []string{"FLAVOUR=mint"}, Copy: t.TempDir(), Dir: "source", Tools: "tools", Out: "out",
			})
			var output strings.Builder
			status, err := run(string(spec), &output)
			if got := fmt.Sprint(&output, err); status != tt.status || !strings.Contains(got, tt.output) {
				t.Errorf("got %d and %q, want %d and %q", status, got, tt.status, tt.output)
			}
			if got := listResult(t, filepath.Join(dir, "..", link.BuildResult)); got != tt.result {
				t.Errorf("the result holds %q, want %q", got, tt.result)
			}
		})
	}
}

func listResult(t *testing.T, path string) (list string) {
	t.Helper()
	file, err := os.Open(path)
	if os.IsNotExist(err) {
		return ""
	}
	testenv.Must(t, err)
	defer file.Close()
	for entries := tar.NewReader(file); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return list
		}
		testenv.Must(t, err)
		if header.Typeflag == tar.TypeSymlink {
			header.Mode = 0o777 // systems differ
		}
		list += fmt.Sprintf("%s %o %s,", header.Name, header.Mode, header.Linkname)
	}
}
