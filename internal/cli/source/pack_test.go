package source

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/tenon-faas/tenon/internal/store/unzip"
	"github.com/tenon-faas/tenon/test/testenv"
)

func writeAll(t *testing.T, mode os.FileMode, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		location := filepath.Join(dir, name)
		testenv.Must(t, os.MkdirAll(filepath.Dir(location), 0o755))
		testenv.Must(t, os.WriteFile(location, []byte(content), mode))
	}
	return dir
}

func mustScan(t *testing.T, location string) *Source {
	t.Helper()
	src, err := Scan(location)
	testenv.Must(t, err)
	return src
}

func TestTheSameFilesGiveTheSameZipAndTheConsolesDigest(t *testing.T) {
	var zips []string
	for i, mode := range []os.FileMode{0o600, 0o644} {
		dir := writeAll(t, mode, map[string]string{"main.py": "x", "lib/e\u0301.py": "y", "Thumbs.db": "", ".env": mode.String()})
		testenv.Must(t, os.Symlink("main.py", filepath.Join(dir, "link")))
		testenv.Must(t, os.Chtimes(filepath.Join(dir, "main.py"), time.Time{}, time.Unix(int64(i)*1e9, 0)))
		src := mustScan(t, dir)
		packed, size, err := src.Pack()
		testenv.Must(t, err)
		defer packed.Close()
		data, err := io.ReadAll(io.NewSectionReader(packed, 0, size))
		testenv.Must(t, err)
		zips = append(zips, string(data))

		remote, err := unzip.Digest(io.NewSectionReader(packed, 0, size))
		testenv.Must(t, err)
		local, err := src.Digests()
		testenv.Must(t, err)
		testenv.Equal(t, "the digests", local, []string{remote})
	}
	if zips[0] != zips[1] {
		t.Error("the zips differ")
	}
}

func TestExceptionsBringBackWhatIsIgnored(t *testing.T) {
	files := map[string]string{
		"package.json": "{}", "node_modules/a/.env": "", "node_modules/a/index.js": "", "[x]*/.env.a?": "", "tenon.yaml": "", "a.js~": "",
	}
	dir := writeAll(t, 0o644, files)
	var names []string
	for name := range files {
		names = append(names, name)
	}
	slices.Sort(names)
	var text string
	for _, line := range Exceptions(dir, names) {
		text += line + "\n"
	}
	testenv.Must(t, os.WriteFile(filepath.Join(dir, IgnoreFile), []byte(text), 0o644))
	testenv.Must(t, os.WriteFile(filepath.Join(dir, ".env"), nil, 0o644))
	got, err := mustScan(t, dir).Names()
	testenv.Must(t, err)
	testenv.Equal(t, "the files", got, names)
}

func TestLocateFindsTheUsersFile(t *testing.T) {
	t.Chdir(writeAll(t, 0o644, map[string]string{"Hello.py": "", "api/src/main.py": "", "api/src/lib/db.py": ""}))
	for _, tt := range []struct{ source, named, want string }{
		{"Hello.py", "main.py", "Hello.py"}, {"Hello.py", "flask/app.py", "flask/app.py"},
		{"api", "lib/db.py", "api/src/lib/db.py"}, {"api", "src/main.py", "api/src/main.py"}, {"api", "flask/app.py", "flask/app.py"},
	} {
		testenv.Equal(t, tt.source+" "+tt.named, mustScan(t, tt.source).Locate(tt.named), tt.want)
	}
}
