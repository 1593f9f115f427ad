package storage

import "time"

// Settings are the operator's.
type Settings struct {
	// Bucket is an s3:// URL, or blank for the data directory.
	Bucket string
	// Retention is how long an archive that nothing names is kept.
	Retention time.Duration
}
