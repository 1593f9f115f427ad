package usage

import (
	"context"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/tenon-faas/tenon/internal/store/stream"
)

const (
	// shards spreads tenants over subjects, so that a reader of one meets few of the others. It is part of the format.
	shards = 16
	// journalSize is what routers can store while no ledger books it.
	journalSize = 256 << 20
	// maxRouters is how many router processes the checkpoint remembers: those that it last heard of.
	maxRouters        = 1000
	checkpointSubject = "checkpoint"
)

// Limits bound what is kept.
type Limits struct {
	Retention time.Duration
	// Size is in bytes. Half is for minutes, and half for hours and months.
	Size int64
}

// DefaultLimits hold until a ledger sets its own.
func DefaultLimits() Limits { return Limits{Retention: 400 * 24 * time.Hour, Size: 2 << 30} }

// books are where usage is kept. Routers append batches to the journal, and the
// ledger moves them to the other two in rounds. A reader adds up both.
type books struct {
	// journal has the subjects <shard>.
	journal *stream.Stream
	// minutes has what each round added, as <hour>.<shard>.
	minutes *stream.Stream
	// totals has a tenant's sums, as <day or month>.<shard>.<name>.<uid>.<part>: by hour in
	// those of a day, and whole in those of a month. It has the checkpoint too.
	totals *stream.Stream
}

func openBooks(conn *stream.Conn, limits Limits) books {
	return books{
		journal: conn.Stream(stream.Config{Name: "meter", MaxBytes: journalSize, Queue: true, Rising: true}),
		minutes: conn.Stream(stream.Config{Name: "minutes", MaxBytes: limits.Size / 2, MaxAge: limits.Retention}),
		totals:  conn.Stream(stream.Config{Name: "usage", MaxBytes: limits.Size / 2, MaxAge: limits.Retention, MaxPerSubject: 1}),
	}
}

func shardOf(tenant string) string {
	return strconv.Itoa(int(crc32.ChecksumIEEE([]byte(tenant)) % shards))
}

// shelf is a way in which usage is filed: a subject for each span, with an entry for each grain.
type shelf struct{ span, grain Period }

func minuteShelf() shelf { return shelf{Hour, Minute} }
func hourShelf() shelf   { return shelf{Day, Hour} }
func monthShelf() shelf  { return shelf{Month, Month} }

// subject starts those of the span that holds a time.
func (s shelf) subject(at int64, shard string) string {
	return fmt.Sprintf("%s-%d.%s", s.span, s.span.start(at), shard)
}

// checkpoint says how far the journal has been booked.
type checkpoint struct {
	Through uint64 `json:"through"`
	// Routers are as of Through.
	Routers marks `json:"routers"`
	// Earliest and Latest are the first and the last minute that have been booked.
	Earliest int64 `json:"earliest"`
	Latest   int64 `json:"latest"`
	// Round is set from before its first write until after its last, so whoever finishes it writes the same.
	Round *round `json:"round,omitempty"`

	sequence uint64
}

type round struct {
	Through uint64    `json:"through"`
	Began   time.Time `json:"began"`
}

func (b books) checkpoint(ctx context.Context) (checkpoint, error) {
	c := checkpoint{Routers: marks{}}
	stored, err := b.totals.Last(ctx, checkpointSubject)
	if err != nil || stored == nil {
		return c, err
	}
	c.sequence = stored.Sequence
	err = stream.UnpackJSON(stored.Data, &c)
	return c, err
}

// marks hold each router's last batch. A router sends the next only when that is stored, so any number up to it is a repeat.
type marks map[string]mark

type mark struct {
	Number   uint64 `json:"number"`
	Sequence uint64 `json:"sequence"`
}

// admit reports whether a batch is new, and remembers it.
func (m marks) admit(batch header, sequence uint64) bool {
	if batch.Number <= m[batch.Router].Number {
		return false
	}
	m[batch.Router] = mark{batch.Number, sequence}
	return true
}

// recent returns a copy without the routers that have been silent for longest.
func (m marks) recent() marks {
	kept := maps.Clone(m)
	if len(m) > maxRouters {
		var heard []uint64
		for _, last := range m {
			heard = append(heard, last.Sequence)
		}
		slices.Sort(heard)
		maps.DeleteFunc(kept, func(_ string, last mark) bool { return last.Sequence < heard[len(heard)-maxRouters] })
	}
	return kept
}

// readTotals returns the newest message of each subject that matches. One that is replaced meanwhile comes twice.
func (b books) readTotals(ctx context.Context, filter string) (map[string]stream.Message, error) {
	newest := map[string]stream.Message{}
	err := b.totals.Each(ctx, filter, func(message stream.Message) error {
		newest[message.Subject] = message
		return nil
	})
	return newest, err
}
