package unzip

import (
	"archive/zip"
	"bytes"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/tenon-faas/tenon/test/testenv"
)

func digestOf(t *testing.T, data []byte) string {
	t.Helper()
	digest, err := Digest(section(data))
	testenv.Must(t, err)
	return digest
}

// Versions store their digests, so these values must never change. Both were worked out with sha256sum.
func TestDigestsKeepTheirDefinition(t *testing.T) {
	testenv.Equal(t, "a text", digestOf(t, []byte("abc")), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad")
	testenv.Equal(t, "a zip", digestOf(t, testenv.Zip(t, files{"a.py": "abc"})),
		"2e892c690308cbdc82fa13288aee38c2c77f6ba4d1c59aff54728663200a6cb0")
}

func TestTheDigestIgnoresHowFilesWereZipped(t *testing.T) {
	long := "\uFEFF" + strings.Repeat("x = 1\r\n", 5000)
	want := digestOf(t, testenv.Zip(t, files{"main.py": long, "lib/é.py": "", "run.sh*": "#!/bin/sh\n"}))

	var stored bytes.Buffer
	zipper := zip.NewWriter(&stored)
	for _, entry := range [][2]string{{"run.sh", "#!/bin/sh\n"}, {"main.py", long}, {"empty/", ""}, {"./lib/é.py", ""}} {
		w, err := zipper.CreateHeader(&zip.FileHeader{Name: entry[0], Method: zip.Store, Modified: time.Now()})
		testenv.Must(t, err)
		_, _ = io.WriteString(w, entry[1])
	}
	testenv.Must(t, zipper.Close())
	for name, data := range map[string][]byte{
		"stored":     stored.Bytes(),
		"on Windows": testenv.Zip(t, files{"main.py": long, `lib\é.py`: "", "run.sh": "#!/bin/sh\n", "Thumbs.db": "x"}),
		"on macOS":   testenv.Zip(t, files{"main.py": long, "lib/e\u0301.py": "", "run.sh*": "#!/bin/sh\n", "._main.py": "x"}),
	} {
		testenv.Equal(t, name, digestOf(t, data), want)
	}
}

func TestTheDigestTellsDifferentCodeApart(t *testing.T) {
	long := strings.Repeat("x", 100_000)
	seen := map[string]files{}
	for _, code := range []files{
		{"a": "b", "b": ""}, {"a*": "b", "b": ""}, {"a@": "b", "b": ""}, {"a": "", "b": "b"}, {"a": "b"}, {"A": "b"}, {"top/a": "b"},
		{"a.py": long}, {"a.py": "y" + long[1:]}, {"a.py": long[1:] + "y"}, {"a.py": long[:300] + "y" + long[301:]},
	} {
		digest := digestOf(t, testenv.Zip(t, code))
		if other, twice := seen[digest]; twice {
			t.Errorf("%.20q has the digest of %.20q", code, other)
		}
		seen[digest] = code
	}
}
