package serve

import (
	"context"

	"github.com/tenon-faas/tenon/internal/storage"
)

type storageParts struct {
	archives *storage.Keeper
}

func (s *server) wireStorage(ctx context.Context, r *roles) error {
	archives, err := s.cfg.Archives.Open(ctx, s.dir)
	if err != nil {
		return err
	}
	archives.Measure(r.metrics)
	r.archives = storage.NewKeeper(archives, storage.ClusterNames{Cluster: r.cluster}, s.cfg.Archives.Retention, s.cfg.Log)
	r.background = append(r.background, r.archives.Run)
	r.closers = append(r.closers, archives.Close)
	return nil
}
