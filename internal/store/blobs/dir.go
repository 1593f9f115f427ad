package blobs

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"gocloud.dev/blob"
	"gocloud.dev/blob/fileblob"

	"github.com/tenon-faas/tenon/internal/base/datadir"
)

// OpenDir opens the archives in a directory that no other process uses.
func OpenDir(dir string) (*Archives, error) {
	bucket, err := fileblob.OpenBucket(dir, &fileblob.Options{
		CreateDir: true, DirFileMode: 0o700, NoTempDir: true, Metadata: fileblob.MetadataDontWrite,
	})
	if err != nil {
		return nil, err
	}
	removeUnfinished(dir)
	upload := func(ctx context.Context, key string, content io.Reader) (string, error) {
		ctx, abort := context.WithCancel(ctx)
		defer abort()
		w, err := bucket.NewWriter(ctx, key, &blob.WriterOptions{ContentType: contentType})
		if err != nil {
			return "", err
		}
		sum, err := Copy(w, datadir.Guard(dir, content))
		if err != nil {
			abort()
			_ = w.Close()
			return "", err
		}
		if err := w.Close(); err != nil {
			return "", err
		}
		return sum, flushFile(dir, key)
	}
	return &Archives{backend: &backend{bucket: bucket, dir: dir}, upload: upload}, nil
}

// removeUnfinished removes the uploads that a crash cut short.
func removeUnfinished(dir string) {
	entries, _ := os.ReadDir(filepath.Join(dir, archivePrefix))
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), ".tmp") {
			_ = os.Remove(filepath.Join(dir, archivePrefix, entry.Name())) // the next start tries again
		}
	}
}

// flushFile syncs a blob and the directories above it, so that no Package can name an archive that a power cut loses.
func flushFile(dir, key string) error {
	for ; ; key = filepath.Dir(key) {
		f, err := os.Open(filepath.Join(dir, key))
		if err != nil {
			return err
		}
		err = errors.Join(f.Sync(), f.Close())
		if err != nil || key == "." {
			return err
		}
	}
}
