package async

import (
	"context"
	"errors"
	"io"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/tenon-faas/tenon/internal/store/stream"
)

// A body of up to inlineSize is stored in the record. A larger one is stored in parts of partSize, which fit a NATS
// server's default limit on messages.
const inlineSize, partSize = 4 << 10, 256 << 10

var errPartGone = errors.New("a part of the body is no longer stored")

type body struct {
	Size   int64
	Inline []byte `json:",omitempty"`
	// Key names the parts, if it has any.
	Key string `json:",omitempty"`
}

// writeBody stores everything that from yields, with one part in memory at a time. Before each part is stored, grown is
// called with the size so far, and can refuse. On an error, the parts that were stored are deleted.
func (s *Store) writeBody(
	ctx context.Context, call *Call, from io.Reader, grown func(size int64) error,
) (b body, err error) {
	set := partSet{tenant: call.Tenant, id: call.ID}
	defer func() {
		if err != nil {
			_ = s.dropParts(context.WithoutCancel(ctx), set)
		}
	}()
	for number := 0; ; number++ {
		part, err := io.ReadAll(io.LimitReader(from, partSize))
		if err != nil || len(part) == 0 {
			return b, err
		}
		b.Size += int64(len(part))
		if err := grown(b.Size); err != nil {
			return b, err
		}
		if b.Size <= inlineSize {
			b.Inline = part
			return b, nil
		}
		if number == 0 {
			b.Key = newKey(time.Now())
			set.key = b.Key
		}
		if err := s.writePart(ctx, set, number, part); err != nil || len(part) < partSize {
			return b, err
		}
	}
}

// writePart stores one part. Before a full part it checks the stream's free space again, because many tenants may have
// reserved the same space.
func (s *Store) writePart(ctx context.Context, set partSet, number int, part []byte) error {
	subject := set.subject(strconv.Itoa(number))
	if len(part) == partSize {
		index, err := s.index(ctx, set.tenant, subject)
		if err != nil {
			return err
		}
		if freeSpace(index) < partSize {
			return errFull
		}
	}
	return s.request(ctx, set.tenant, func() error {
		_, err := s.stream.Append(ctx, subject, "", stream.Pack(part))
		return err
	})
}

// anySize is the check for writeBody that refuses nothing.
func anySize(int64) error { return nil }

func (s *Store) dropParts(ctx context.Context, set partSet) error {
	if set.key == "" {
		return nil
	}
	return s.purge(ctx, set.tenant, set.subject("*"), 0)
}

// bodyReader fetches each part when it is needed.
type bodyReader struct {
	ctx   context.Context
	store *Store
	set   partSet
	// unread has been fetched but not read. unfetched is how many bytes remain in the stream, from the part number on.
	unread    []byte
	unfetched int64
	number    int
	// failure is atomic because the deliverer checks it while a router's goroutine may still be reading.
	failure atomic.Pointer[error]
}

func (s *Store) readBody(ctx context.Context, call *Call, b body) *bodyReader {
	return &bodyReader{
		ctx: ctx, store: s, set: partSet{call.Tenant, call.ID, b.Key},
		unread: b.Inline, unfetched: b.Size - int64(len(b.Inline)),
	}
}

func (r *bodyReader) Read(p []byte) (int, error) {
	if err := r.fill(); err != nil {
		return 0, err
	}
	if len(r.unread) == 0 {
		return 0, io.EOF
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

// fill fetches the next part, if the last one has been read.
func (r *bodyReader) fill() error {
	if len(r.unread) > 0 || r.unfetched <= 0 {
		return nil
	}
	message, err := r.store.latest(r.ctx, r.set.tenant, r.set.subject(strconv.Itoa(r.number)))
	if message != nil {
		r.unread, err = stream.Unpack(message.Data)
		if err != nil {
			err = errors.Join(errPartGone, err)
		}
	} else if err == nil {
		err = errPartGone
	}
	if err != nil {
		r.failure.Store(&err)
		return err
	}
	r.unfetched -= int64(len(r.unread))
	r.number++
	return nil
}

func (r *bodyReader) err() error {
	if failure := r.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}
