package codecache

import (
	"archive/tar"
	"bytes"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tenon-faas/tenon/test/testenv"
)

func FuzzUntar(f *testing.F) {
	f.Add("a", "a/b", byte(tar.TypeDir))
	f.Add("link", "link/b", byte(tar.TypeSymlink))
	f.Add("../a", "/b", byte(tar.TypeReg))
	f.Fuzz(func(t *testing.T, first, second string, kind byte) {
		var packed bytes.Buffer
		archive := tar.NewWriter(&packed)
		_ = archive.WriteHeader(&tar.Header{Name: first, Typeflag: kind, Linkname: "..", Mode: 0o4777})
		_ = archive.WriteHeader(&tar.Header{Name: second})
		_ = archive.Close()
		parent := t.TempDir()
		dir := filepath.Join(parent, "out")
		_, _ = untar(tar.NewReader(&packed), dir)
		testenv.Must(t, filepath.WalkDir(parent, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || path == parent || path == dir {
				return err
			}
			info, err := entry.Info()
			if err == nil && (!strings.HasPrefix(path, dir+"/") || info.Mode()&^(fs.ModeDir|0o755) != 0) {
				t.Errorf("it wrote %s as %s", path, info.Mode())
			}
			return err
		}))
	})
}
