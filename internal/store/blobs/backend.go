package blobs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"gocloud.dev/blob"
	"gocloud.dev/gcerrors"
)

const (
	contentType = "application/octet-stream"
	// bucketTimeout is how long a bucket may take to begin its answer, retries included.
	bucketTimeout = 20 * time.Second
	// maxShortBlob is the most bytes that read returns.
	maxShortBlob = 1024
	listPage     = 1000
)

// backend wraps a bucket or a directory, and adds timeouts and this package's errors.
type backend struct {
	bucket *blob.Bucket
	// One of these is set: the bucket's name, or the directory's path.
	remote, dir string
}

// explain turns the bucket's error into ErrNotFound or ErrUnavailable.
func (b *backend) explain(err error) error {
	answer, answered := errors.AsType[interface {
		error
		ErrorCode() string
	}](err)
	switch {
	case answered && answer.ErrorCode() == "NoSuchBucket":
		return fmt.Errorf("%w: the bucket %s does not exist", ErrUnavailable, b.remote)
	case gcerrors.Code(err) == gcerrors.NotFound:
		return ErrNotFound
	case err == nil, b.remote == "":
		return err
	case answered:
		return fmt.Errorf("%w: the bucket %s refuses: %w", ErrUnavailable, b.remote, answer)
	}
	return fmt.Errorf("%w: the bucket %s cannot be reached: %w", ErrUnavailable, b.remote, err)
}

func (b *backend) open(ctx context.Context, key string) (io.ReadCloser, error) {
	ctx, cancel := context.WithCancel(ctx)
	timer := time.AfterFunc(bucketTimeout, cancel)
	r, err := b.bucket.NewReader(ctx, key, nil)
	if !timer.Stop() && err != nil {
		err = context.DeadlineExceeded
	}
	if err != nil {
		cancel()
		return nil, b.explain(err)
	}
	return &download{reader: r, from: b, cancel: cancel}, nil
}

type download struct {
	reader io.ReadCloser
	from   *backend
	cancel context.CancelFunc
}

func (d *download) Read(p []byte) (int, error) {
	n, err := d.reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = d.from.explain(err)
	}
	return n, err
}

func (d *download) Close() error {
	defer d.cancel()
	return d.reader.Close()
}

func (b *backend) size(ctx context.Context, key string) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, bucketTimeout)
	defer cancel()
	attributes, err := b.bucket.Attributes(ctx, key)
	if err != nil {
		return 0, b.explain(err)
	}
	return attributes.Size, nil
}

// read returns a short blob.
func (b *backend) read(ctx context.Context, key string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, bucketTimeout)
	defer cancel()
	r, err := b.bucket.NewReader(ctx, key, nil)
	if err != nil {
		return "", b.explain(err)
	}
	defer r.Close()
	text, err := io.ReadAll(io.LimitReader(r, maxShortBlob))
	return string(text), b.explain(err)
}

// write stores a short blob. It uses Upload with a reader that can seek, which avoids the writer's buffer of 5 MiB.
func (b *backend) write(ctx context.Context, key, text string) error {
	ctx, cancel := context.WithTimeout(ctx, bucketTimeout)
	defer cancel()
	options := &blob.WriterOptions{ContentType: "text/plain"}
	return b.explain(b.bucket.Upload(ctx, key, strings.NewReader(text), options))
}

func (b *backend) delete(ctx context.Context, key string) error {
	ctx, cancel := context.WithTimeout(ctx, bucketTimeout)
	defer cancel()
	return b.explain(b.bucket.Delete(ctx, key))
}

// list returns the size of each blob whose key has a prefix, by the rest of the key.
func (b *backend) list(ctx context.Context, prefix string) (map[string]int64, error) {
	sizes := map[string]int64{}
	if b.dir != "" {
		// fileblob's own listing would read the directory again for each page, and fail if a file is deleted meanwhile.
		entries, err := os.ReadDir(filepath.Join(b.dir, prefix))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for _, entry := range entries {
			if info, err := entry.Info(); err == nil {
				sizes[entry.Name()] = info.Size()
			} else if !errors.Is(err, fs.ErrNotExist) {
				return nil, err
			}
		}
		return sizes, nil
	}
	for token := blob.FirstPageToken; len(token) > 0; {
		asking, cancel := context.WithTimeout(ctx, bucketTimeout)
		page, next, err := b.bucket.ListPage(asking, token, listPage, &blob.ListOptions{Prefix: prefix})
		cancel()
		if err != nil {
			return nil, b.explain(err)
		}
		for _, object := range page {
			sizes[strings.TrimPrefix(object.Key, prefix)] = object.Size
		}
		token = next
	}
	return sizes, nil
}
