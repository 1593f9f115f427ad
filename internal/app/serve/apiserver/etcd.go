package apiserver

import (
	"context"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/embed"
	etcddir "go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.uber.org/zap"

	"github.com/tenon-faas/tenon/internal/base/datadir"
)

const (
	defaultMaxBytes = 8 << 30
	// segmentBytes is the size of a file of etcd's log. etcd allocates the next as it starts one, and dies if it
	// cannot, so two must fit into the room that an essential write is given.
	segmentBytes = datadir.EssentialRoom / 3
	// history is how far back a watch or a paged list can resume, when writes are few.
	history = 5 * time.Minute
	// historyBytes is how much the store may grow before history is cut short.
	historyBytes  = 32 << 20
	compactPeriod = time.Second
)

// useSmallSegments sets what etcd has only a variable of its package for.
var useSmallSegments = sync.OnceFunc(func() { wal.SegmentSizeBytes = segmentBytes })

// startEtcd runs a single member that listens only on a Unix socket.
func startEtcd(ctx context.Context, dir string, socket url.URL) (*embed.Etcd, error) {
	useSmallSegments()
	cfg := embed.NewConfig()
	cfg.Dir = dir
	cfg.ListenClientUrls, cfg.AdvertiseClientUrls = []url.URL{socket}, []url.URL{socket}
	cfg.ListenPeerUrls = nil
	cfg.EnableGRPCGateway = false
	cfg.QuotaBackendBytes = -1 // see spaceLimit
	cfg.MaxRequestBytes = 4 << 20
	cfg.TickMs, cfg.ElectionMs = 50, 500
	// Raft keeps this many writes in memory, and there is no follower to serve them to.
	cfg.SnapshotCount, cfg.SnapshotCatchUpEntries = 500, 10
	cfg.MaxWalFiles, cfg.MaxSnapFiles = 2, 2
	if fitsTwice(etcddir.ToBackendFileName(dir)) { // defragmenting writes a copy
		cfg.BootstrapDefragThresholdMegabytes = 256
	}
	cfg.WatchProgressNotifyInterval = 5 * time.Second
	// Only what ends the process is worth a line; other failures reach the API's callers.
	logConfig := zap.NewProductionConfig()
	logConfig.Level.SetLevel(zap.DPanicLevel)
	logger, err := logConfig.Build()
	if err != nil {
		return nil, err
	}
	cfg.ZapLoggerBuilder = embed.NewZapLoggerBuilder(logger)

	e, err := embed.StartEtcd(cfg)
	if err != nil {
		return nil, fmt.Errorf("start etcd in %s: %w", dir, err)
	}
	select {
	case <-e.Server.ReadyNotify():
		if err = liftAlarms(ctx, e); err == nil {
			return e, nil
		}
	case err = <-e.Err():
	case <-ctx.Done():
		err = ctx.Err()
	}
	e.Close()
	return nil, fmt.Errorf("start etcd in %s: %w", dir, err)
}

func fitsTwice(path string) bool {
	info, err := os.Stat(path)
	return err == nil && datadir.CheckRoom(path, info.Size()+datadir.EssentialRoom) == nil
}

// compact drops old revisions until ctx ends. A timer alone would not do: large
// objects written in a loop fill the quota within one period.
func compact(ctx context.Context, space *spaceLimit, log *slog.Logger) {
	e := space.etcd
	ticker := time.NewTicker(compactPeriod)
	defer ticker.Stop()
	var compacted int64
	previous := e.Server.KV().Rev()
	aged, agedAt := previous, time.Now()
	base := e.Server.Backend().SizeInUse()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		revision, size := e.Server.KV().Rev(), e.Server.Backend().SizeInUse()
		base = min(base, size)
		var target int64
		switch {
		case size-base > historyBytes, space.databaseIsFull():
			target, base = previous, size
		case time.Since(agedAt) > history:
			target, aged, agedAt = aged, revision, time.Now()
		}
		previous = revision
		if target <= max(compacted, e.Server.KV().FirstRev()) || space.makeRoom() != nil {
			continue
		}
		compacted = target
		_, err := e.Server.Compact(ctx, &etcdserverpb.CompactionRequest{Revision: target, Physical: true})
		if err != nil && ctx.Err() == nil {
			log.Warn("etcd was not compacted", "error", err)
		}
	}
}

// liftAlarms ends what etcd's own quota has left in the data of an earlier release. While an alarm stands, etcd
// refuses writes.
func liftAlarms(ctx context.Context, e *embed.Etcd) error {
	for _, alarm := range e.Server.Alarms() {
		if alarm.Alarm != etcdserverpb.AlarmType_NOSPACE {
			continue
		}
		lift := &etcdserverpb.AlarmRequest{
			Action: etcdserverpb.AlarmRequest_DEACTIVATE, MemberID: alarm.MemberID, Alarm: alarm.Alarm,
		}
		if _, err := e.Server.Alarm(ctx, lift); err != nil {
			return err
		}
	}
	return nil
}
