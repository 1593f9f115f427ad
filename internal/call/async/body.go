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

// A body of up to inlineSize is in the record. A larger one is in parts, which fit a NATS server's default limit.
const inlineSize, partSize = 4 << 10, 256 << 10

var errPartGone = errors.New("a part of the body is no longer stored")

type body struct {
	Size   int64
	Inline []byte `json:",omitempty"`
	// Key names the parts, if it has any.
	Key string `json:",omitempty"`
}

// writeBody stores all that from has, and holds one part in memory. grown is told the size so far, before that is stored.
func (s *Store) writeBody(ctx context.Context, call *Call, from io.Reader, grown func(size int64) error) (b body, err error) {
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

// writePart looks at the room before a full part, since many tenants may have been promised the same.
func (s *Store) writePart(ctx context.Context, set partSet, number int, part []byte) error {
	subject := set.subject(strconv.Itoa(number))
	if len(part) == partSize {
		if index, err := s.index(ctx, set.tenant, subject); err != nil {
			return err
		} else if freeIn(index) < partSize {
			return errFull
		}
	}
	return s.ask(ctx, set.tenant, func() error {
		_, err := s.stream.Append(ctx, subject, "", stream.Pack(part))
		return err
	})
}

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
	// rest is what has been fetched and not read, and left how much is still to be fetched.
	rest   []byte
	left   int64
	number int
	// failure may be looked at while another goroutine reads.
	failure atomic.Pointer[error]
}

func (s *Store) readBody(ctx context.Context, call *Call, b body) *bodyReader {
	return &bodyReader{ctx: ctx, store: s, set: partSet{call.Tenant, call.ID, b.Key}, rest: b.Inline, left: b.Size - int64(len(b.Inline))}
}

func (r *bodyReader) Read(p []byte) (int, error) {
	if err := r.fill(); err != nil {
		return 0, err
	}
	if len(r.rest) == 0 {
		return 0, io.EOF
	}
	n := copy(p, r.rest)
	r.rest = r.rest[n:]
	return n, nil
}

// fill fetches the next part, if the last one has been read.
func (r *bodyReader) fill() error {
	if len(r.rest) > 0 || r.left <= 0 {
		return nil
	}
	message, err := r.store.latest(r.ctx, r.set.tenant, r.set.subject(strconv.Itoa(r.number)))
	if message != nil {
		if r.rest, err = stream.Unpack(message.Data); err != nil {
			err = errors.Join(errPartGone, err)
		}
	} else if err == nil {
		err = errPartGone
	}
	if err != nil {
		r.failure.Store(&err)
		return err
	}
	r.left, r.number = r.left-int64(len(r.rest)), r.number+1
	return nil
}

func (r *bodyReader) err() error {
	if failure := r.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}
