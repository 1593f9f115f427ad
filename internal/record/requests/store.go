package requests

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/store/stream"
)

const (
	// logBytes and metricsBytes bound the two streams, which all tenants share.
	logBytes, metricsBytes = 512 << 20, 256 << 20
	// metricsAge is longer than the longest range.
	metricsAge = 31 * 24 * time.Hour
	// swapTries is how often a write is tried at once while other routers' writes get in its way.
	swapTries = 8
)

// Store holds all tenants' request logs and metrics. Any number of processes may read and write them.
type Store struct {
	// log has batches of entries under <tenant>.<function>.<class>.
	log *stream.Stream
	// metrics has one series under each <tenant>.<function>.
	metrics *stream.Stream
}

// NewStore returns a store without contacting the server.
func NewStore(conn *stream.Conn) *Store {
	return &Store{
		log: conn.Stream(stream.Config{Name: "requests", MaxBytes: logBytes, Queue: true, Bulk: true}),
		metrics: conn.Stream(stream.Config{
			Name: "metrics", MaxBytes: metricsBytes, MaxAge: metricsAge, MaxPerSubject: 1, Queue: true, Bulk: true,
		}),
	}
}

// Forget deletes a function's request log and metrics.
func (s *Store) Forget(ctx context.Context, tenant, function types.UID) error {
	subject := Key{tenant, function}.subject()
	return errors.Join(s.log.Purge(ctx, subject+".*", 0), s.metrics.Purge(ctx, subject, 0))
}

func (k Key) subject() string { return string(k.Tenant) + "." + string(k.Function) }

func tenantFilter(tenant types.UID) string { return string(tenant) + ".>" }

// untilNoConflict repeats a compare-and-swap that another router's write has come before.
func untilNoConflict(swap func() error) (err error) {
	for range swapTries {
		err = swap()
		if !stream.IsConflict(err) {
			break
		}
	}
	return err
}

// unavailable returns the refusal for a failed read, or nil for nil.
func unavailable(err error) error {
	if err == nil {
		return nil
	}
	return apierror.Unavailable("the storage of requests", err)
}
