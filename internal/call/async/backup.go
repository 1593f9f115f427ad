package async

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// exportTries is how often an export reads a call whose body keeps being replaced meanwhile.
const exportTries = 5

// exported is one piece of a call: a part of its body, or, after the last of those, its record.
type exported struct {
	ID       string    `json:"id"`
	Accepted time.Time `json:"accepted"`
	Number   int       `json:"number,omitempty"`
	Part     []byte    `json:"part,omitempty"`
	Record   *record   `json:"record,omitempty"`
}

// Export emits a tenant's calls, the oldest first. It holds one part of a body in memory.
func (s *Store) Export(ctx context.Context, uid types.UID, emit func(data any) error) error {
	ctx = asReader(ctx)
	index, err := s.index(ctx, uid, callsOf(uid))
	if err != nil {
		return err
	}
	entries, _ := currentEntries(index.Subjects)
	for _, e := range slices.Backward(entries) {
		err := errPartGone
		// A part is gone if the call has moved on since its record was read.
		for try := 0; errors.Is(err, errPartGone) && try < exportTries; try++ {
			err = s.exportCall(ctx, uid, e.id, emit)
		}
		// A call whose body is lost for good cannot be delivered here either, and must not fail every backup.
		if errors.Is(err, errPartGone) {
			s.log.Warn("a stored call lacks its body, and is left out of an export", "tenant", uid, "call", e.id)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) exportCall(ctx context.Context, uid types.UID, id string, emit func(data any) error) error {
	call, err := s.load(ctx, uid, id)
	if call == nil {
		return err
	}
	if b := call.largeBody(); b != nil {
		parts := s.readBody(ctx, call, *b)
		for number := 0; int64(number)*partSize < b.Size; number++ {
			part, err := io.ReadAll(io.LimitReader(parts, partSize))
			if err != nil {
				return err
			}
			if err := emit(exported{ID: id, Accepted: call.Accepted, Number: number, Part: part}); err != nil {
				return err
			}
		}
	}
	return emit(exported{ID: id, Accepted: call.Accepted, Record: &call.record})
}

// Import stores one tenant's exported calls. They keep their IDs, and the plan's limits do not apply.
type Import struct {
	store    *Store
	from, to types.UID
	after    time.Time

	// id is that of the call whose pieces are arriving. skip is set if that call is not to be imported.
	id   string
	skip bool
	// parts and size describe what has been stored of that call's body.
	parts partSet
	size  int64
}

// Import begins an import from the namespace with the UID from into the namespace with the UID to. It leaves out the
// calls that were accepted up to the time after: an earlier import has brought those, and they may have run and expired
// since.
func (s *Store) Import(from, to types.UID, after time.Time) *Import {
	return &Import{store: s, from: from, to: to, after: after}
}

// Add stores a piece that Export has emitted, and reports whether that completes a call which was missing.
func (im *Import) Add(ctx context.Context, data []byte) (added bool, err error) {
	var piece exported
	if err := json.Unmarshal(data, &piece); err != nil {
		return false, err
	}
	if r := piece.Record; !validID(piece.ID) || r != nil && (r.ID != piece.ID || !r.fitsSubject()) {
		return false, errors.New("it is no stored call")
	}
	if piece.ID != im.id {
		im.id = piece.ID
		im.parts = partSet{tenant: im.to, id: piece.ID}
		im.size = 0
		im.skip, err = im.has(ctx, piece)
		if err != nil {
			return false, err
		}
	}
	switch {
	case im.skip:
		return false, nil
	case piece.Record == nil:
		return false, im.addPart(ctx, piece)
	}
	call := &Call{record: *piece.Record}
	call.Tenant = im.to
	if b := call.largeBody(); b != nil {
		if b.Size != im.size {
			return false, errors.New("a stored call lacks a part of its body")
		}
		b.Key = im.parts.key
	}
	err = im.store.save(ctx, call) // if this fails, the cleanup deletes the parts
	if errors.Is(err, errChanged) {
		return false, nil
	}
	return err == nil, err
}

// fitsSubject reports whether the fields that become part of a subject are free of wildcards and spaces.
func (r *record) fitsSubject() bool {
	words := string(r.State) + string(r.Source) + r.Function
	return r.State != "" && r.Function != "" && !strings.ContainsAny(words, "*> \t\r\n")
}

// has reports whether a call needs no import: the target namespace has it or has had it, or it ended on this
// installation before its old namespace was deleted. In the last case, has copies the result over.
func (im *Import) has(ctx context.Context, piece exported) (bool, error) {
	if !piece.Accepted.After(im.after) {
		return true, nil
	}
	call, err := im.store.load(ctx, im.to, piece.ID)
	if call != nil || err != nil {
		return true, err
	}
	call, err = im.store.load(ctx, im.from, piece.ID)
	if call == nil || call.State.held() {
		return false, err
	}
	return true, im.store.copyEnded(ctx, call, im.to)
}

// copyEnded gives another namespace the result of a call.
func (s *Store) copyEnded(ctx context.Context, call *Call, to types.UID) (err error) {
	copied := &Call{record: call.record}
	copied.Tenant = to
	if b := copied.largeBody(); b != nil {
		*b, err = s.writeBody(ctx, copied, s.readBody(ctx, call, *b), anySize)
		if err != nil {
			return err
		}
	}
	return s.save(ctx, copied)
}

func (im *Import) addPart(ctx context.Context, piece exported) error {
	if piece.Number == 0 { // which comes a second time if the export had to read the call again
		im.parts.key = newKey(time.Now())
		im.size = 0
	}
	if im.size != int64(piece.Number)*partSize || len(piece.Part) > partSize {
		return errors.New("the parts of a stored call are out of order")
	}
	im.size += int64(len(piece.Part))
	return im.store.writePart(ctx, im.parts, piece.Number, piece.Part)
}
