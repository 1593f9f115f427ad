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
	// messageOverhead is roughly what a message takes in that stream besides its data.
	messageOverhead = 150
	// cursorPeriod is how often a resource version is stored if it has advanced without any event to send.
	cursorPeriod = time.Minute
	// limitPeriod is how long a checkpoint's limit is used before it is computed again from the stream's free space.
	limitPeriod = 10 * time.Second
	// savePause is the wait after a failed write, and saveGrace is how long a write may outlive its context.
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

// checkpoint stores which objects one trigger's function has been sent, so that the next leader
// continues from there. Its subjects are
//
//	<key>.object.<hash of the object's name>
//	<key>.cursor
//	<key>.failed
//
// The checkpoint is written after each event. While storage is down, the trigger keeps running,
// and the changes are written later.
type checkpoint struct {
	store checkpointStore
	key   string
	// overflowed is called when the first object is left out for lack of space.
	overflowed func()

	restored, hasCursor bool
	// partial is set once an object, or a larger version of one, has been left out for lack of space.
	// The next leader must then list the objects, so no resource version is stored.
	partial bool
	// changed has the names of the objects whose stored state is out of date.
	changed map[string]bool
	// sizes has the stored size of each object. size is their sum, and limit bounds that sum.
	sizes       map[string]int64
	size, limit int64
	// version is the last resource version that was stored.
	version                   string
	savedAt, limitAt, retryAt time.Time

	// failed is the stored event that waits to become a dead letter, or nil. While a call is in
	// progress, only that call's goroutine touches it.
	failed *async.DeadLetter
}

// change is one message of a checkpoint.
type change struct {
	// Object is the object as it was sent to the function, or only its identity. Gone is the name of
	// an object whose message is about to be deleted.
	Object json.RawMessage `json:"object,omitempty"`
	Gone   string          `json:"gone,omitempty"`
	// Version, in the newest message, is where a watch resumes. If it is blank, the objects must be listed.
	Version string `json:"version,omitempty"`
}

// keyOf returns the key of a trigger's checkpoint. It includes the generation, because an edited
// trigger starts afresh.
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

// restore returns the objects that the function has been sent, and the resource version from which to watch.
func (c *checkpoint) restore(ctx context.Context) (known map[string]sentObject, version string, err error) {
	known = map[string]sentObject{}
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
			if _, isKnown := known[stored.Gone]; isKnown {
				delete(known, stored.Gone)
				c.changed[stored.Gone] = true
			}
			return nil
		}
		var object metav1.PartialObjectMetadata
		if err := json.Unmarshal(stored.Object, &object); err != nil {
			return err
		}
		known[object.Name] = sentObject{object.UID, object.ResourceVersion, stored.Object}
		c.resize(object.Name, int64(len(message.Data))+messageOverhead)
		return nil
	})
	c.restored = err == nil
	c.version = version
	return known, version, err
}

// resize records an object's size in the stream. A size of 0 means that the object is not stored.
func (c *checkpoint) resize(name string, size int64) {
	c.size += size - c.sizes[name]
	c.sizes[name] = size
	if size == 0 {
		delete(c.sizes, name)
	}
}

// save stores the changes, unless a write has failed within savePause. Once ctx has ended, it
// makes one last, brief attempt regardless.
func (c *checkpoint) save(ctx context.Context, known map[string]sentObject, version string) {
	if ctx.Err() == nil && time.Now().Before(c.retryAt) {
		return
	}
	writing, cancel := withGrace(ctx)
	defer cancel()
	if c.flush(writing, known, version) != nil {
		c.retryAt = time.Now().Add(savePause)
	}
}

// withGrace returns a context that ends saveGrace after ctx does.
func withGrace(ctx context.Context) (context.Context, context.CancelFunc) {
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

// flush writes the changed objects, and then the resource version.
func (c *checkpoint) flush(ctx context.Context, known map[string]sentObject, version string) error {
	if !c.hasCursor { // deleteStaleCheckpoints finds a checkpoint by its cursor
		if err := c.write(ctx, c.key+".cursor", change{}); err != nil {
			return err
		}
		c.hasCursor = true
	}
	for name := range c.changed {
		next := change{Object: known[name].last}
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
	// A version that has only advanced can wait, because resuming from the older version gives the same events.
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
		if err := c.updateLimit(ctx); err != nil {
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

// updateLimit recomputes the limit if it is older than limitPeriod.
func (c *checkpoint) updateLimit(ctx context.Context) error {
	if time.Since(c.limitAt) < limitPeriod {
		return nil
	}
	share, err := c.share(ctx)
	if err == nil {
		c.limit = share
		c.limitAt = time.Now()
	}
	return err
}

// share returns one trigger's part of the stream's free space. With that rule, all of one tenant's triggers take
// at most half of the space, and some is always left for a tenant that has stored little.
func (c *checkpoint) share(ctx context.Context) (int64, error) {
	index, err := c.store.Index(ctx, c.key+".cursor")
	return (checkpointBytes - index.Bytes) / MaxTriggers, err
}

func (c *checkpoint) write(ctx context.Context, subject string, next change) error {
	if _, err := c.store.Append(ctx, subject, "", stream.PackJSON(next)); err != nil {
		return err
	}
	c.version = next.Version
	c.savedAt = time.Now()
	return nil
}

// deleteStaleCheckpoints deletes the checkpoints of triggers that have been deleted or edited.
func deleteStaleCheckpoints(
	ctx context.Context, store checkpointStore, triggers func() []*fissionv1.KubernetesWatchTrigger,
) error {
	index, err := store.Index(ctx, "*.cursor")
	if err != nil {
		return err
	}
	current := map[string]bool{}
	for _, trigger := range triggers() { // read after the index, so that no indexed trigger is missed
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
