package blobs

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/url"
	"regexp"
	"strings"
)

// An inherited archive is one that was migrated from Fission. It is stored once for each namespace that named it then,
// under an id made from Fission's id and the namespace's name. [ID] never returns such an id, so no URL leads to
// another namespace's copy.

const s3Suffix = ".s3.amazonaws.com"

var (
	inheritedPattern = regexp.MustCompile(`^fission-[0-9a-f]{32}-([-a-z0-9]{1,63})$`)
	// fissionPattern matches a UUID in any folder. It is strict because Fission's own service takes any path as an id,
	// and would hand over any file.
	fissionPattern = regexp.MustCompile(`^(.{0,900}/)?[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
)

// ValidID reports whether an archive can have the id.
func ValidID(id string) bool { return idPattern.MatchString(id) || inheritedPattern.MatchString(id) }

// ValidIn reports whether an archive of the namespace can have the id.
func ValidIn(namespace, id string) bool {
	match := inheritedPattern.FindStringSubmatch(id)
	return idPattern.MatchString(id) || match != nil && match[1] == namespace
}

// FissionID returns the id in a URL of either form that Fission writes: that of its storage service, or that of an S3
// bucket. For the latter it returns the bucket's name too, which the caller must not assume to be Fission's.
func FissionID(rawURL string) (id, bucket string, ok bool) {
	u, err := url.Parse(rawURL)
	if err != nil {
		return "", "", false
	}
	if u.Path == Path {
		id = u.Query().Get("id")
	} else if name, inS3 := strings.CutSuffix(u.Host, s3Suffix); inS3 && u.RawQuery == "" {
		id, bucket = strings.TrimPrefix(u.Path, "/"), name
	}
	return id, bucket, fissionPattern.MatchString(id) && !strings.Contains(id, "..")
}

// InheritedID returns the id of a namespace's copy of the archive at one of Fission's URLs.
func InheritedID(namespace, rawURL string) (string, bool) {
	id, _, ok := FissionID(rawURL)
	if !ok {
		return "", false
	}
	return inheritedPrefix(id) + namespace, true
}

func inheritedPrefix(fissionID string) string {
	sum := sha256.Sum256([]byte(fissionID))
	return fmt.Sprintf("fission-%x-", sum[:16])
}

// IDIn returns the id of the archive that a URL names for an object of the namespace.
func IDIn(namespace, rawURL string) (string, bool) {
	if id, ok := ID(rawURL); ok {
		return id, true
	}
	return InheritedID(namespace, rawURL)
}

// resolve translates an id of Fission's to the id of any one namespace's copy, and returns other ids unchanged. It is
// only for the operator's API, since Fission's CLI names no namespace.
func (a *Archives) resolve(ctx context.Context, id string) (string, error) {
	if !fissionPattern.MatchString(id) {
		return id, nil
	}
	ids, err := a.List(ctx)
	prefix := inheritedPrefix(id)
	for _, candidate := range ids {
		if strings.HasPrefix(candidate, prefix) {
			return candidate, nil
		}
	}
	return id, err
}
