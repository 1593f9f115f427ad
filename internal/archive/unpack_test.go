package archive

import (
	"archive/zip"
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tenon-faas/tenon/internal/testenv"
)

type files = map[string]string

// unpack returns the directory, and fails the test if anything was written beside it.
func unpack(t *testing.T, data []byte) (string, error) {
	t.Helper()
	parent := t.TempDir()
	dir := filepath.Join(parent, "code")
	testenv.Must(t, os.Mkdir(dir, 0o755))
	_, err := Unpack(io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))), dir, Layout{FileName: "main.py"})
	if entries, _ := os.ReadDir(parent); len(entries) != 1 {
		t.Fatalf("written outside: %v", entries)
	}
	return dir, err
}

// listing shows a tree in the notation of testenv.Zip.
func listing(t *testing.T, dir string) string {
	t.Helper()
	var lines []string
	testenv.Must(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(filepath.Join(dir, name))
		if info, _ := entry.Info(); info.Mode()&fs.ModeSymlink != 0 {
			name += "@"
		} else if info.Mode()&0o100 != 0 {
			name += "*"
		}
		lines = append(lines, name+"="+string(content))
		return err
	}))
	return strings.Join(lines, " ")
}

func TestArchivesAsPeopleMakeThem(t *testing.T) {
	for name, tt := range map[string]struct {
		data        []byte
		entry, want string
	}{
		"one file":           {[]byte("x = 1\r\n"), "", "main.py=x = 1\r\n"},
		"a BOM":              {[]byte("\uFEFFx"), "", "main.py=x"},
		"UTF-16, big-endian": {[]byte("\xfe\xff\x00x\x00\xe9"), "", "main.py=xé"},
		"Latin-1":            {[]byte("# coding: latin-1 \xe9"), "", "main.py=# coding: latin-1 \xe9"},
		"data keeps its BOM": {testenv.Zip(t, files{"a.csv": "\uFEFFa", "a.js": "\uFEFFb"}), "", "a.csv=\uFEFFa a.js=b"},
		"macOS":              {testenv.Zip(t, files{"fn/": "", "fn/a.py": "a", "fn/.DS_Store": "x", "__MACOSX/fn/._a.py": "x"}), "a.main", "a.py=a"},
		"Windows":            {testenv.Zip(t, files{`fn\`: "", `fn\lib\b.py`: "b", `fn\a.py`: "a", `fn\Thumbs.db`: "x"}), "", "a.py=a lib/b.py=b"},
		"two top folders":    {testenv.Zip(t, files{"./x/y/a.py": "a"}), "", "a.py=a"},
		"a named folder":     {testenv.Zip(t, files{"pkg/a.py": "a"}), "pkg.a.main", "pkg/a.py=a"},
		"a package, wrapped": {testenv.Zip(t, files{"pkg/pkg/a.py": "a"}), "pkg.a.main", "pkg/a.py=a"},
		"modes and links":    {testenv.Zip(t, files{"bin/l@": "../tool", "tool*": "t"}), "", "bin/l@=t tool*=t"},
	} {
		t.Run(name, func(t *testing.T) {
			dir, err := unpack(t, tt.data)
			testenv.Must(t, err)
			if got := listing(t, filepath.Join(dir, Top(dir, tt.entry))); got != tt.want {
				t.Errorf("got %q, want %q", got, tt.want)
			}
		})
	}
}

func rawZip(t *testing.T, headers ...zip.FileHeader) []byte {
	t.Helper()
	var out bytes.Buffer
	zipper := zip.NewWriter(&out)
	for _, header := range headers {
		w, err := zipper.CreateRaw(&header)
		testenv.Must(t, err)
		_, _ = w.Write(make([]byte, header.CompressedSize64))
	}
	testenv.Must(t, zipper.Close())
	return out.Bytes()
}

func TestBadArchivesAreRefused(t *testing.T) {
	many := make([]zip.FileHeader, MaxFiles/50+1)
	for i := range many {
		many[i].Name = fmt.Sprint(i) + strings.Repeat("/d", 49)
	}
	whole := testenv.Zip(t, files{"a": "a"})
	for name, tt := range map[string]struct {
		data []byte
		want string
	}{
		"dots":                   {testenv.Zip(t, files{"a/../../x": ""}), "outside"},
		"dots, on Windows":       {testenv.Zip(t, files{`..\x`: ""}), "outside"},
		"an absolute path":       {testenv.Zip(t, files{"/x": ""}), "outside"},
		"a drive":                {testenv.Zip(t, files{`C:\x`: ""}), "outside"},
		"a link out":             {testenv.Zip(t, files{"l@": "../x"}), "outside"},
		"an absolute link":       {testenv.Zip(t, files{"l@": "/etc"}), "outside"},
		"a link out by another":  {testenv.Zip(t, files{"a@": ".", "b@": "a/.."}), "cannot be followed"},
		"a write through a link": {testenv.Zip(t, files{"l@": ".", "l/x": ""}), "exists"},
		"a bomb":                 {rawZip(t, zip.FileHeader{Name: "a", UncompressedSize64: MaxUnpacked}, zip.FileHeader{Name: "b", UncompressedSize64: 1}), "limit of 1024 MiB"},
		"a size that lies":       {rawZip(t, zip.FileHeader{Name: "a", UncompressedSize64: 1, CompressedSize64: 100}), "not a valid zip"},
		"too many folders":       {rawZip(t, many...), "limit of 200000"},
		"too deep":               {testenv.Zip(t, files{strings.Repeat("d/", 70) + "x": ""}), "deep"},
		"a password":             {rawZip(t, zip.FileHeader{Name: "a", Flags: 1}), "no password"},
		"Deflate64":              {rawZip(t, zip.FileHeader{Name: "a", Method: 9}), "with Deflate"},
		"cut short":              {whole[:len(whole)-10], "cut short"},
		"empty":                  {rawZip(t), "no files"},
		"gzip":                   {[]byte("\x1f\x8b\x08"), "send a zip"},
	} {
		t.Run(name, func(t *testing.T) {
			if _, err := unpack(t, tt.data); err == nil || !strings.Contains(err.Error(), tt.want) {
				t.Errorf("got %v, want an error with %q", err, tt.want)
			}
		})
	}
}

// The fuzzer picks names and targets, since random bytes are seldom a zip.
func FuzzUnpack(f *testing.F) {
	f.Add("a/b", "l", "a", "m", "l/..")
	f.Add(`..\x`, "a/l", "../..", "a/l/m", "/")
	f.Fuzz(func(t *testing.T, file, link, target, second, secondTarget string) {
		dir, err := unpack(t, testenv.Zip(t, files{file + "f": "", link + "l@": target, second + "m@": secondTarget}))
		if err != nil {
			return
		}
		dir, _ = filepath.EvalSymlinks(dir)
		_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
			if resolved, err := filepath.EvalSymlinks(path); err == nil && !strings.HasPrefix(resolved+"/", dir+"/") {
				t.Errorf("%q leads to %q", path, resolved)
			}
			return nil
		})
	})
}
