package storage

import (
	"errors"
	"os"
	"path/filepath"
)

// flushFile syncs a blob and the directories above it, so that no Package can
// name an archive that a power cut takes back.
func flushFile(dir, key string) error {
	for ; ; key = filepath.Dir(key) {
		f, err := os.Open(filepath.Join(dir, key))
		if err != nil {
			return err
		}
		if err := errors.Join(f.Sync(), f.Close()); err != nil || key == "." {
			return err
		}
	}
}
