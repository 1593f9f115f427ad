package datadir

import (
	"io/fs"
	"os"
	"path/filepath"
)

// MakeReadable lets a sandbox's user read a whole tree, whatever the umask was
// when it was written. Under root that user is not the tree's owner.
func MakeReadable(root string) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Type() == fs.ModeSymlink {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		mode := fs.FileMode(0o644)
		if info.Mode()&0o100 != 0 {
			mode = 0o755
		}
		if info.Mode().Perm() == mode {
			return nil
		}
		return os.Chmod(path, mode)
	})
}

// MkdirPublic makes a directory that a sandbox's user can read, whatever the umask.
func MkdirPublic(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return os.Chmod(dir, 0o755)
}
