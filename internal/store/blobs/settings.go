package blobs

import (
	"context"
	"time"

	"github.com/tenon-faas/tenon/internal/base/datadir"
)

// Settings are the operator's choices for storing archives.
type Settings struct {
	// Bucket is an s3:// URL, or blank for the data directory.
	Bucket string
	// Retention is how long an archive that nothing names is kept.
	Retention time.Duration
}

// Open opens the archives in the bucket, or else in the data directory.
func (s Settings) Open(ctx context.Context, dir *datadir.Dir) (*Archives, error) {
	if s.Bucket != "" {
		return OpenBucket(ctx, s.Bucket, dir.Scratch())
	}
	return OpenDir(dir.Path("blobs"))
}
