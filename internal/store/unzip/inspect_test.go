package unzip

import (
	"archive/zip"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/tenon-faas/tenon/test/testenv"
)

func TestInspectListsFilesFromTheTop(t *testing.T) {
	for want, content := range map[string]files{
		"a.py lib/b.py": {`fn\lib\b.py`: "", `fn\a.py`: "", "__MACOSX/fn/._a.py": ""},
		"a.py":          {"x/y/a.py": "old", "./x/y/a.py": "new"},
		"fn/a.py":       {"fn/a.py": "", "logs/": ""},
		"grün l":        {"gr\x81n": "", "l@": "grün"},
	} {
		if got, err := Inspect(section(testenv.Zip(t, content)), widest()); err != nil || strings.Join(got, " ") != want {
			t.Errorf("%q gave %q, %v; want %s", content, got, err, want)
		}
	}
}

func TestInspectTellsALimitFromOtherRefusals(t *testing.T) {
	data := testenv.Zip(t, files{"a": "12345", "b/c": "678"})
	size := int64(len(data))
	for limits, over := range map[Limits]bool{{size, 8, 3}: false, {size - 1, 8, 3}: true, {size, 7, 3}: true, {size, 8, 2}: true} {
		if _, err := Inspect(section(data), limits); errors.Is(err, ErrLimit) != over || !over && err != nil {
			t.Errorf("%+v gave %v", limits, err)
		}
	}
	for _, bad := range [][]byte{nil, []byte("print(1)"), append([]byte("MZ"), data...), data[:size-1]} {
		if _, err := Inspect(section(bad), widest()); err == nil || errors.Is(err, ErrLimit) {
			t.Errorf("%q gave %v", bad, err)
		}
	}
}

type countingReader struct {
	io.ReaderAt
	read int
}

func (c *countingReader) ReadAt(p []byte, offset int64) (int, error) {
	c.read += len(p)
	return c.ReaderAt.ReadAt(p, offset)
}

func TestAHugeCentralDirectoryIsNotRead(t *testing.T) {
	for name, data := range map[string][]byte{
		"many entries": repeated(rawZip(t, zip.FileHeader{Name: ".DS_Store"}), 1<<19+1), // its count says 1
		"long entries": repeated(rawZip(t, zip.FileHeader{Name: "a", Comment: strings.Repeat("c", 60_000)}), 500),
	} {
		src := &countingReader{ReaderAt: bytes.NewReader(data)}
		_, err := Inspect(io.NewSectionReader(src, 0, int64(len(data))), Limits{Packed: MaxPacked, Unpacked: MaxUnpacked, Files: 20_000})
		if !errors.Is(err, ErrLimit) || src.read > len(data)/4 {
			t.Errorf("%s: %v, after %d of %d bytes", name, err, src.read, len(data))
		}
	}
}

// What Inspect admits unpacks, to the files that it listed.
func FuzzInspect(f *testing.F) {
	f.Add(testenv.Zip(f, files{"fn/a.sh": "\uFEFFa\r\n", "fn/b/l@": "../a.sh", "fn/gr\x81n": ""}))
	f.Add(testenv.Zip(f, files{`a\`: "", "b@": "c/../a", "__MACOSX/._a": "x"}))
	f.Fuzz(func(t *testing.T, data []byte) {
		listed, err := Inspect(section(data), Limits{Packed: 1 << 16, Unpacked: 1 << 20, Files: 100})
		if err != nil {
			return
		}
		dir, err := unpack(t, data)
		if err != nil && strings.Contains(err.Error(), "cannot be followed") {
			return // a link that goes through a file
		}
		testenv.Must(t, err)
		var found []string
		testenv.Must(t, fs.WalkDir(os.DirFS(filepath.Join(dir, Top(dir, ""))), ".", func(name string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				found = append(found, name)
			}
			return err
		}))
		slices.Sort(found)
		if !slices.Equal(found, listed) {
			t.Errorf("listed %q, unpacked %q", listed, found)
		}
	})
}

func FuzzRepair(f *testing.F) {
	f.Add("a\r\r\n\r")
	f.Add(strings.Repeat("ab\r\n\r", 2000))
	f.Fuzz(func(t *testing.T, text string) {
		script := "#!/bin/sh\r\n" + text
		cases := map[string][2]string{
			"run":      {script, strings.ReplaceAll(script, "\r\n", "\n")},
			"data.csv": {"a" + text, "a" + text},
		}
		for name, tt := range cases {
			repaired, _ := repair(name, iotest.OneByteReader(strings.NewReader(tt[0])))
			if got, err := io.ReadAll(repaired); err != nil || string(got) != tt[1] {
				t.Errorf("%s with %q became %q, %v", name, tt[0], got, err)
			}
		}
	})
}
