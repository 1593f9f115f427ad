package embedded

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
)

const (
	etcdQuota = 8 << 30
	// history is how far back a watch or a paged list can resume, when writes are few.
	history = 5 * time.Minute
	// historyBytes is how much the store may grow before history is cut short.
	historyBytes  = 32 << 20
	compactPeriod = time.Second
)

// startEtcd runs a single member that listens only on a Unix socket.
func startEtcd(ctx context.Context, dir string, socket url.URL) (*embed.Etcd, error) {
	cfg := embed.NewConfig()
	cfg.Dir = dir
	cfg.ListenClientUrls, cfg.AdvertiseClientUrls = []url.URL{socket}, []url.URL{socket}
	cfg.ListenPeerUrls = nil
	cfg.EnableGRPCGateway = false
	cfg.QuotaBackendBytes = etcdQuota
	cfg.MaxRequestBytes = 4 << 20
	cfg.TickMs, cfg.ElectionMs = 50, 500
	// Raft keeps this many writes in memory, and there is no follower to serve them to.
	cfg.SnapshotCount, cfg.SnapshotCatchUpEntries = 500, 10
	cfg.MaxWalFiles, cfg.MaxSnapFiles = 2, 2
	cfg.BootstrapDefragThresholdMegabytes = 256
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
		return e, nil
	case err = <-e.Err():
	case <-ctx.Done():
		err = ctx.Err()
	}
	e.Close()
	return nil, fmt.Errorf("start etcd in %s: %w", dir, err)
}

// compact drops old revisions until ctx ends. A timer alone would not do: large
// objects written in a loop fill the quota within one period.
func compact(ctx context.Context, e *embed.Etcd, log *slog.Logger) {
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
		case size-base > historyBytes:
			target, base = previous, size
		case time.Since(agedAt) > history:
			target, aged, agedAt = aged, revision, time.Now()
		}
		previous = revision
		if target <= max(compacted, e.Server.KV().FirstRev()) {
			continue
		}
		compacted = target
		if err := compactTo(ctx, e, target); err != nil && ctx.Err() == nil {
			log.Warn("etcd was not compacted", "error", err)
		}
	}
}

func compactTo(ctx context.Context, e *embed.Etcd, revision int64) error {
	_, err := e.Server.Compact(ctx, &etcdserverpb.CompactionRequest{Revision: revision, Physical: true})
	// Once the quota has been hit, etcd refuses writes until the alarm is lifted.
	for _, alarm := range e.Server.Alarms() {
		if alarm.Alarm == etcdserverpb.AlarmType_NOSPACE && e.Server.Backend().SizeInUse() < etcdQuota*3/4 {
			defragErr := e.Server.Defragment()
			_, alarmErr := e.Server.Alarm(ctx, &etcdserverpb.AlarmRequest{
				Action: etcdserverpb.AlarmRequest_DEACTIVATE, MemberID: alarm.MemberID, Alarm: alarm.Alarm,
			})
			err = errors.Join(err, defragErr, alarmErr)
		}
	}
	return err
}
