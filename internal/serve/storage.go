package serve

import (
	"context"

	"github.com/tenon-faas/tenon/internal/storage"
)

type storageParts struct {
	archives *storage.Archives
}

func (s *server) wireStorage(_ context.Context, r *roles) (err error) {
	if r.archives, err = storage.OpenDir(s.dir.Path("blobs")); err != nil {
		return err
	}
	r.closers = append(r.closers, r.archives.Close)
	return nil
}
