package blobs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strings"
	"time"

	"gocloud.dev/blob"
	"gocloud.dev/blob/s3blob"

	"github.com/tenon-faas/tenon/internal/base/datadir"
	"github.com/tenon-faas/tenon/internal/store/unzip"
)

const (
	versionKey    = "VERSION"
	formatVersion = "1"
	// slowestUpload is the lowest rate at which a bucket must accept an upload, in bytes a second.
	slowestUpload = 256 << 10
)

// OpenBucket opens the archives in S3, which any number of processes may share.
// Uploads pass through files in the directory scratch.
func OpenBucket(ctx context.Context, rawURL, scratch string) (*Archives, error) {
	u, err := url.Parse(rawURL)
	if err != nil || u.Scheme != s3blob.Scheme || u.Host == "" || u.User != nil {
		return nil, errors.New("--archive-bucket must be like s3://bucket/folder?region=eu-west-1, " +
			"with its keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	}
	// Tenon's readers check the SHA-256. The SDK's own checksums fail with other makers' stores, and fill the log.
	query := u.Query()
	for _, option := range []string{"request_checksum_calculation", "response_checksum_validation"} {
		if !query.Has(option) {
			u.RawQuery += "&" + option + "=when_required"
		}
	}
	bucket, err := blob.OpenBucket(ctx, u.String())
	if err != nil {
		return nil, fmt.Errorf("--archive-bucket: %w", err)
	}
	if folder := strings.Trim(u.Path, "/"); folder != "" {
		bucket = blob.PrefixedBucket(bucket, folder+"/")
	}
	b := &backend{bucket: bucket, remote: u.Host}
	if err := b.checkVersion(ctx); err != nil {
		return nil, errors.Join(err, bucket.Close())
	}
	return &Archives{backend: b, upload: func(ctx context.Context, key string, content io.Reader) (string, error) {
		return b.uploadByFile(ctx, key, content, scratch)
	}}, nil
}

// checkVersion checks the version of the format, or writes it in a new bucket.
func (b *backend) checkVersion(ctx context.Context) error {
	version, err := b.read(ctx, versionKey)
	if errors.Is(err, ErrNotFound) {
		version, err = formatVersion, b.write(ctx, versionKey, formatVersion+"\n")
	}
	if err != nil {
		return fmt.Errorf("%w; check the name, region and endpoint in --archive-bucket, "+
			"and AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY", err)
	}
	version = strings.TrimSpace(version)
	if version != formatVersion {
		return fmt.Errorf("the bucket %s has format version %.40q and this Tenon reads version %s; "+
			"use the release that wrote it, or a newer one", b.remote, version, formatVersion)
	}
	return nil
}

// uploadByFile sends a blob in one request, from a file. From a stream, the uploader
// would hold two parts of 5 MiB in memory, and a crash would leave parts in the bucket.
func (b *backend) uploadByFile(ctx context.Context, key string, content io.Reader, scratch string) (string, error) {
	file, err := Spool(scratch, datadir.Guard(scratch, content))
	if err != nil {
		return "", err
	}
	defer file.Close()
	ctx, cancel := context.WithTimeout(ctx, uploadTimeout(file.Size()))
	defer cancel()
	options := &blob.WriterOptions{ContentType: contentType, BufferSize: unzip.MaxPacked + 1}
	err = b.bucket.Upload(ctx, key, file.SectionReader, options)
	return file.Sum, b.explain(err)
}

func uploadTimeout(size int64) time.Duration {
	return bucketTimeout + time.Duration(size/slowestUpload)*time.Second
}
