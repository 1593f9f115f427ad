package blobs

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"hash"
	"io"
	"strings"
)

// ErrDiffers is returned when an id is taken by an archive with other content.
var ErrDiffers = errors.New("storage has another archive under that id")

var (
	errNoID     = errors.New("that is no archive's id")
	errWrongSum = errors.New("the archive does not match the SHA-256 in " + sumHeader)
)

// Restore stores an archive under the id that it has in another installation, so that the objects which name it need
// no change. It is safe to repeat, and never replaces an archive.
func (k *Store) Restore(ctx context.Context, id, sum string, content io.Reader) error {
	if !ValidID(id) {
		return errNoID
	}
	k.quotas.restored(id)
	defer k.quotas.restored(id) // an object may come to name it during the upload
	switch has, err := k.sum(ctx, id); {
	case err == nil && strings.EqualFold(has, sum):
		return k.cancelRelease(ctx, id)
	case err == nil:
		return ErrDiffers
	case !errors.Is(err, ErrNotFound):
		return err
	}
	_, err := k.store(ctx, id, &verifyingReader{from: content, want: sum, hash: sha256.New()})
	return err
}

// cancelRelease cancels an archive's release, and starts its retention again.
func (k *Store) cancelRelease(ctx context.Context, id string) error {
	marks, err := k.marks(ctx)
	if err != nil {
		return err
	}
	k.mu.Lock()
	if waiting := k.releases[id]; waiting != nil {
		close(waiting.decided)
		delete(k.releases, id)
	}
	k.mu.Unlock()
	return k.unmark(ctx, marks[id])
}

// verifyingReader is a reader that fails at its end unless the content had the wanted SHA-256. That aborts the upload.
type verifyingReader struct {
	from io.Reader
	want string
	hash hash.Hash
}

func (v *verifyingReader) Read(p []byte) (int, error) {
	n, err := v.from.Read(p)
	v.hash.Write(p[:n])
	if errors.Is(err, io.EOF) && !strings.EqualFold(hex.EncodeToString(v.hash.Sum(nil)), v.want) {
		err = errWrongSum
	}
	return n, err
}
