package blobs

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"
)

const markPrefix = "v1/marks/"

// The kinds of mark.
const (
	// unnamed says that nothing named the archive at that time.
	unnamed = "unnamed"
	// released asks for the archive to be erased by the first sweep that finds it unnamed.
	released = "released"
)

// mark is a note about an archive that outlasts the process. It is an empty blob with all its fields in the key, so one
// listing reads every mark, and no replica overwrites another's.
type mark struct {
	id, kind string
	at       time.Time
}

func (m mark) key() string {
	return fmt.Sprintf("%s%s.%s.%d", markPrefix, m.id, m.kind, m.at.UnixNano())
}

func (a *Archives) mark(ctx context.Context, id, kind string) error {
	return a.backend.write(ctx, mark{id, kind, time.Now()}.key(), "")
}

func (a *Archives) unmark(ctx context.Context, marks []mark) error {
	for _, m := range marks {
		if err := ignoreNotFound(a.backend.delete(ctx, m.key())); err != nil {
			return err
		}
	}
	return nil
}

// marks returns every mark, by id.
func (a *Archives) marks(ctx context.Context) (map[string][]mark, error) {
	names, err := a.backend.list(ctx, markPrefix)
	marks := map[string][]mark{}
	for name := range names {
		id, rest, _ := strings.Cut(name, ".")
		kind, at, _ := strings.Cut(rest, ".")
		if nanos, err := strconv.ParseInt(at, 10, 64); err == nil && (kind == unnamed || kind == released) {
			marks[id] = append(marks[id], mark{id, kind, time.Unix(0, nanos)})
		}
	}
	return marks, err
}
