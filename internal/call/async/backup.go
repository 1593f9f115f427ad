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

// exportTries is how often a call is read whose body keeps being replaced.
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
	ctx = looking(ctx)
	index, err := s.index(ctx, uid, callsOf(uid))
	if err != nil {
		return err
	}
	entries, _ := sortOut(index.Subjects)
	for _, e := range slices.Backward(entries) {
		err := errPartGone
		for try := 0; errors.Is(err, errPartGone) && try < exportTries; try++ { // the call has moved on meanwhile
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

// largeBody returns the body that is in parts, or nil.
func (r *record) largeBody() *body {
	switch {
	case r.Request != nil && r.Request.Body.Key != "":
		return &r.Request.Body
	case r.Result != nil && r.Result.Body.Key != "":
		return &r.Result.Body
	}
	return nil
}

// Import takes in one tenant's calls. They keep their ids, and no limit of the plan refuses them.
type Import struct {
	store    *Store
	from, to types.UID
	after    time.Time

	// id is that of the call whose pieces are coming, and skip is set if it is not wanted.
	id   string
	skip bool
	// parts and size are of its body so far.
	parts partSet
	size  int64
}

// Import begins one from the namespace with the UID from into the one with the UID to. It leaves out
// the calls that were accepted up to a time, which an earlier import has brought and which may have run and expired.
func (s *Store) Import(from, to types.UID, after time.Time) *Import {
	return &Import{store: s, from: from, to: to, after: after}
}

// Add stores a piece that Export has emitted, and reports whether that completes a call which was missing.
func (i *Import) Add(ctx context.Context, data []byte) (added bool, err error) {
	var piece exported
	if err := json.Unmarshal(data, &piece); err != nil {
		return false, err
	}
	if r := piece.Record; !validID(piece.ID) || r != nil && (r.ID != piece.ID || !r.fitsSubject()) {
		return false, errors.New("it is no stored call")
	}
	if piece.ID != i.id {
		i.id, i.parts, i.size = piece.ID, partSet{tenant: i.to, id: piece.ID}, 0
		if i.skip, err = i.has(ctx, piece); err != nil {
			return false, err
		}
	}
	switch {
	case i.skip:
		return false, nil
	case piece.Record == nil:
		return false, i.addPart(ctx, piece)
	}
	call := &Call{record: *piece.Record}
	call.Tenant = i.to
	if b := call.largeBody(); b != nil {
		if b.Size != i.size {
			return false, errors.New("a stored call lacks a part of its body")
		}
		b.Key = i.parts.key
	}
	err = i.store.save(ctx, call) // parts that get no record are tidied away
	if errors.Is(err, errChanged) {
		return false, nil
	}
	return err == nil, err
}

func (r *record) fitsSubject() bool {
	words := string(r.State) + string(r.Source) + r.Function
	return r.State != "" && r.Function != "" && !strings.ContainsAny(words, "*> \t\r\n")
}

// has reports whether a call is here or has been, or has ended here before its namespace was deleted.
func (i *Import) has(ctx context.Context, piece exported) (bool, error) {
	if !piece.Accepted.After(i.after) {
		return true, nil
	}
	call, err := i.store.load(ctx, i.to, piece.ID)
	if call != nil || err != nil {
		return true, err
	}
	call, err = i.store.load(ctx, i.from, piece.ID)
	if call == nil || call.State.held() {
		return false, err
	}
	return true, i.store.copyEnded(ctx, call, i.to)
}

// copyEnded gives another namespace the result of a call.
func (s *Store) copyEnded(ctx context.Context, call *Call, to types.UID) (err error) {
	copied := &Call{record: call.record}
	copied.Tenant = to
	if b := copied.largeBody(); b != nil {
		*b, err = s.writeBody(ctx, copied, s.readBody(ctx, call, *b), func(int64) error { return nil })
		if err != nil {
			return err
		}
	}
	return s.save(ctx, copied)
}

func (i *Import) addPart(ctx context.Context, piece exported) error {
	if piece.Number == 0 { // again, if the export had to read the call again
		i.parts.key, i.size = newKey(time.Now()), 0
	}
	if i.size != int64(piece.Number)*partSize || len(piece.Part) > partSize {
		return errors.New("the parts of a stored call are out of order")
	}
	i.size += int64(len(piece.Part))
	return i.store.writePart(ctx, i.parts, piece.Number, piece.Part)
}
