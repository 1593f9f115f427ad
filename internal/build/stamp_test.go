package build

import (
	"archive/zip"
	"bytes"
	"io"
	"io/fs"
	"os"
	"testing"

	"github.com/tenon-faas/tenon/test/testenv"
)

func TestAStampChangesOnlyAZipsComment(t *testing.T) {
	stamped := func(content []byte, comment string) []byte {
		spool, err := os.CreateTemp(t.TempDir(), "")
		testenv.Must(t, err)
		defer spool.Close()
		result, err := stamp(io.NewSectionReader(bytes.NewReader(content), 0, int64(len(content))), comment, spool)
		testenv.Must(t, err)
		content, err = io.ReadAll(result)
		testenv.Must(t, err)
		return content
	}
	content := testenv.Zip(t, map[string]string{"a.js": "code"})
	for _, comment := range []string{"a first, long comment", "a second"} {
		content = stamped(content, comment)
		files, err := zip.NewReader(bytes.NewReader(content), int64(len(content)))
		testenv.Must(t, err)
		if code, err := fs.ReadFile(files, "a.js"); err != nil || string(code) != "code" || files.Comment != comment {
			t.Errorf("with the comment %q, the zip has %q, %v and %q", comment, code, err, files.Comment)
		}
	}
	for _, other := range []string{"", "PK is no zip", "#!/bin/sh\n" + string(content), string(content) + "trailing"} {
		if got := stamped([]byte(other), "comment"); string(got) != other {
			t.Errorf("%q became %q", other, got)
		}
	}
}
