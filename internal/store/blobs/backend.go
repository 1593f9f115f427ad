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
	// answerTimeout is how long a bucket may take to begin its answer, retries included.
	answerTimeout = 20 * time.Second
	// maxNote is the most that read returns.
	maxNote  = 1024
	listPage = 1000
)

// blobs is a bucket or a directory, with time limits and this package's errors.
type blobs struct {
	bucket *blob.Bucket
	// One of these is set: the bucket's name, or the directory's path.
	remote, dir string
}

// explain turns the bucket's error into ErrNotFound or ErrUnavailable.
func (b *blobs) explain(err error) error {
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

func (b *blobs) open(ctx context.Context, key string) (io.ReadCloser, error) {
	ctx, cancel := context.WithCancel(ctx)
	timer := time.AfterFunc(answerTimeout, cancel)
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
	from   *blobs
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

func (b *blobs) size(ctx context.Context, key string) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	attributes, err := b.bucket.Attributes(ctx, key)
	if err != nil {
		return 0, b.explain(err)
	}
	return attributes.Size, nil
}

// read returns a short blob.
func (b *blobs) read(ctx context.Context, key string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	r, err := b.bucket.NewReader(ctx, key, nil)
	if err != nil {
		return "", b.explain(err)
	}
	defer r.Close()
	text, err := io.ReadAll(io.LimitReader(r, maxNote))
	return string(text), b.explain(err)
}

// write stores a short blob. Upload, given a reader that can seek, takes no buffer of 5 MiB for it.
func (b *blobs) write(ctx context.Context, key, text string) error {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	return b.explain(b.bucket.Upload(ctx, key, strings.NewReader(text), &blob.WriterOptions{ContentType: "text/plain"}))
}

func (b *blobs) delete(ctx context.Context, key string) error {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	return b.explain(b.bucket.Delete(ctx, key))
}

// list returns what follows the prefix in every key that has it, with the blob's size.
func (b *blobs) list(ctx context.Context, prefix string) (map[string]int64, error) {
	sizes := map[string]int64{}
	if b.dir != "" {
		// fileblob would read the directory again for each page, and fail if a file went meanwhile.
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
		asking, cancel := context.WithTimeout(ctx, answerTimeout)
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
