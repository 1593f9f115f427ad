package watch

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/call/async"
	"github.com/tenon-faas/tenon/internal/store/stream"
)

const (
	// checkpointBytes is the size of the stream that all checkpoints share.
	checkpointBytes = 256 << 20
	// messageOverhead is about what a message takes there beside its data.
	messageOverhead = 150
	// cursorPeriod is how often a version is stored that has come with no event to send.
	cursorPeriod = time.Minute
	// roomPeriod is how long a measure of the stream's free room is used.
	roomPeriod = 10 * time.Second
	// savePause is the wait after a write has failed, and saveGrace how long one may outlive its context.
	savePause, saveGrace = 5 * time.Second, 2 * time.Second
)

// checkpointStore is a [stream.Stream] that keeps the newest message of each subject.
type checkpointStore interface {
	Append(ctx context.Context, subject, id string, data []byte) (uint64, error)
	Each(ctx context.Context, filter string, visit func(stream.Message) error) error
	Index(ctx context.Context, filter string) (stream.Index, error)
	Purge(ctx context.Context, filter string, before uint64) error
}

func openCheckpoints(conn *stream.Conn) checkpointStore {
	return conn.Stream(stream.Config{Name: "watches", MaxBytes: checkpointBytes, MaxPerSubject: 1, Queue: true})
}

// checkpoint stores what one trigger's function knows, so that the next leader goes on from there. The subjects are
//
//	<key>.object.<hash of the object's name>
//	<key>.cursor
//	<key>.failed
//
// It is written after each event. While storage is away the trigger goes on, and the changes are written later.
type checkpoint struct {
	store checkpointStore
	key   string
	// overflowed is called when the first object is left out, for lack of room.
	overflowed func()

	restored, hasCursor bool
	// partial is set once an object, or a larger version of one, has been left out.
	// The next leader must then list, so no version is stored.
	partial bool
	// changed has the names whose stored state is out of date.
	changed map[string]bool
	// sizes has what each stored object takes, size their sum, and limit the most that it may be.
	sizes       map[string]int64
	size, limit int64
	// version is the last that was stored.
	version                      string
	savedAt, measuredAt, retryAt time.Time

	// failed is the stored event that waits to become a dead letter, or nil. It belongs to the call under way, if any.
	failed *async.DeadLetter
}

// change is one message of a checkpoint.
type change struct {
	// Object is as the function was sent it, or its identity. Gone names one whose message is about to be deleted.
	Object json.RawMessage `json:"object,omitempty"`
	Gone   string          `json:"gone,omitempty"`
	// Version, in the newest message, is where a watch goes on from. If it is blank, the objects must be listed.
	Version string `json:"version,omitempty"`
}

// keyOf has the generation, since a trigger that is edited starts afresh.
func keyOf(trigger *fissionv1.KubernetesWatchTrigger) string {
	return fmt.Sprintf("%s_%d", trigger.UID, trigger.Generation)
}

func newCheckpoint(store checkpointStore, key string, overflowed func()) *checkpoint {
	return &checkpoint{
		store: store, key: key, overflowed: overflowed, changed: map[string]bool{}, sizes: map[string]int64{},
	}
}

func (c *checkpoint) subjectOf(name string) string {
	sum := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%s.object.%x", c.key, sum[:12])
}

// restore returns what the function knows, and the version from which to watch.
func (c *checkpoint) restore(ctx context.Context) (told map[string]record, version string, err error) {
	told = map[string]record{}
	err = c.store.Each(ctx, c.key+".>", func(message stream.Message) error {
		if message.Subject == c.failedSubject() {
			return stream.UnpackJSON(message.Data, &c.failed)
		}
		var stored change
		if err := stream.UnpackJSON(message.Data, &stored); err != nil {
			return err
		}
		version = stored.Version
		if stored.Object == nil {
			c.hasCursor = true
			if _, known := told[stored.Gone]; known {
				delete(told, stored.Gone)
				c.changed[stored.Gone] = true
			}
			return nil
		}
		var object metav1.PartialObjectMetadata
		if err := json.Unmarshal(stored.Object, &object); err != nil {
			return err
		}
		told[object.Name] = record{object.UID, object.ResourceVersion, stored.Object}
		c.resize(object.Name, int64(len(message.Data))+messageOverhead)
		return nil
	})
	c.restored, c.version = err == nil, version
	return told, version, err
}

// resize records what an object takes in the stream, or with 0 that it is not there.
func (c *checkpoint) resize(name string, size int64) {
	c.size += size - c.sizes[name]
	c.sizes[name] = size
	if size == 0 {
		delete(c.sizes, name)
	}
}

// save stores the changes, unless storage has just failed. Once ctx has ended it makes a last, brief attempt.
func (c *checkpoint) save(ctx context.Context, told map[string]record, version string) {
	if ctx.Err() == nil && time.Now().Before(c.retryAt) {
		return
	}
	writing, cancel := outlive(ctx)
	defer cancel()
	if c.flush(writing, told, version) != nil {
		c.retryAt = time.Now().Add(savePause)
	}
}

// outlive returns a context that ends saveGrace after ctx.
func outlive(ctx context.Context) (context.Context, context.CancelFunc) {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		lifecycle.Sleep(longer, saveGrace)
		cancel()
	})
	return longer, func() {
		stop()
		cancel()
	}
}

func (c *checkpoint) flush(ctx context.Context, told map[string]record, version string) error {
	if !c.hasCursor { // by which the sweep finds the checkpoint
		if err := c.write(ctx, c.key+".cursor", change{}); err != nil {
			return err
		}
		c.hasCursor = true
	}
	for name := range c.changed {
		next := change{Object: told[name].last}
		if len(c.changed) == 1 && !c.partial {
			next.Version = version
		}
		if err := c.flushObject(ctx, name, next); err != nil {
			return err
		}
		delete(c.changed, name)
	}
	if c.partial {
		version = ""
	}
	// A version that only advances can wait, since the older one leads to the same events.
	if version == c.version || version != "" && c.version != "" && time.Since(c.savedAt) < cursorPeriod {
		return nil
	}
	return c.write(ctx, c.key+".cursor", change{Version: version})
}

func (c *checkpoint) flushObject(ctx context.Context, name string, next change) error {
	if next.Object == nil {
		next.Gone = name
		if err := c.write(ctx, c.key+".cursor", next); err != nil {
			return err
		}
		c.resize(name, 0)
		return c.store.Purge(ctx, c.subjectOf(name), 0)
	}
	size := int64(len(stream.PackJSON(next))) + messageOverhead
	if growth := size - c.sizes[name]; growth > 0 {
		if err := c.measure(ctx); err != nil {
			return err
		}
		if c.size+growth > c.limit {
			if !c.partial {
				c.overflowed()
			}
			c.partial = true
			return nil
		}
	}
	err := c.write(ctx, c.subjectOf(name), next)
	if err == nil {
		c.resize(name, size)
	}
	return err
}

// measure brings the limit up to date.
func (c *checkpoint) measure(ctx context.Context) error {
	if time.Since(c.measuredAt) < roomPeriod {
		return nil
	}
	share, err := c.share(ctx)
	if err == nil {
		c.limit, c.measuredAt = share, time.Now()
	}
	return err
}

// share returns one trigger's part of the room that is free. The objects of all of one tenant's triggers
// then take half of it at most, and there is always some left for a tenant that has stored little.
func (c *checkpoint) share(ctx context.Context) (int64, error) {
	index, err := c.store.Index(ctx, c.key+".cursor")
	return (checkpointBytes - index.Bytes) / MaxTriggers, err
}

func (c *checkpoint) write(ctx context.Context, subject string, next change) error {
	if _, err := c.store.Append(ctx, subject, "", stream.PackJSON(next)); err != nil {
		return err
	}
	c.version, c.savedAt = next.Version, time.Now()
	return nil
}

// sweep deletes the checkpoints of the triggers that are gone, or have been edited.
func sweep(ctx context.Context, store checkpointStore, triggers func() []*fissionv1.KubernetesWatchTrigger) error {
	index, err := store.Index(ctx, "*.cursor")
	if err != nil {
		return err
	}
	current := map[string]bool{}
	for _, trigger := range triggers() { // after the index, so that it has every trigger which the index has
		current[keyOf(trigger)] = true
	}
	for _, subject := range index.Subjects {
		key := strings.TrimSuffix(subject, ".cursor")
		if current[key] {
			continue
		}
		if err := store.Purge(ctx, key+".>", 0); err != nil {
			return err
		}
	}
	return nil
}
