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
	// shards is the number of subjects that tenants are spread over, so that a reader of one tenant
	// skips most of the others. It is part of the stored format.
	shards = 16
	// journalSize is how many bytes routers can store while no aggregator empties the journal.
	journalSize = 256 << 20
	// maxRouters is how many router processes the checkpoint remembers: those that stored a batch most recently.
	maxRouters        = 1000
	checkpointSubject = "checkpoint"
)

// Limits bound the age and size of stored usage.
type Limits struct {
	Retention time.Duration
	// Size is in bytes. Half is for minutes, and half for hours and months.
	Size int64
}

// DefaultLimits returns the limits that apply until an aggregator configures its own.
func DefaultLimits() Limits { return Limits{Retention: 400 * 24 * time.Hour, Size: 2 << 30} }

// store is the three streams that hold usage. Routers append batches to the journal, and the aggregator moves those to
// minutes and totals in rounds. A reader adds what is still in the journal to what has been aggregated.
type store struct {
	// journal has the subjects <shard>.
	journal *stream.Stream
	// minutes has what each round added, as <hour>.<shard>.
	minutes *stream.Stream
	// totals has each tenant's sums, under <day or month>.<shard>.<name>.<uid>.<part>. A day's subject has sums by
	// hour, and a month's has the sums of the whole month. The checkpoint is in this stream too.
	totals *stream.Stream
}

func openStore(conn *stream.Conn, limits Limits) store {
	return store{
		journal: conn.Stream(stream.Config{Name: "meter", MaxBytes: journalSize, Queue: true, Rising: true}),
		minutes: conn.Stream(stream.Config{Name: "minutes", MaxBytes: limits.Size / 2, MaxAge: limits.Retention}),
		totals: conn.Stream(stream.Config{
			Name:          "usage",
			MaxBytes:      limits.Size / 2,
			MaxAge:        limits.Retention,
			MaxPerSubject: 1,
		}),
	}
}

func shardOf(tenant string) string {
	return strconv.Itoa(int(crc32.ChecksumIEEE([]byte(tenant)) % shards))
}

// resolution is one of the three ways in which usage is stored: a subject for each span of time,
// which holds an entry for each grain of time.
type resolution struct{ span, grain Period }

func byMinute() resolution { return resolution{Hour, Minute} }
func byHour() resolution   { return resolution{Day, Hour} }
func byMonth() resolution  { return resolution{Month, Month} }

// subject returns the prefix of the subjects for the span that contains the Unix time at.
func (s resolution) subject(at int64, shard string) string {
	return fmt.Sprintf("%s-%d.%s", s.span, s.span.start(at), shard)
}

// checkpoint records how far the journal has been aggregated: up to and including the batch Through.
type checkpoint struct {
	Through uint64 `json:"through"`
	// Routers has each router's last batch, as of Through.
	Routers lastBatches `json:"routers"`
	// Earliest and Latest are the first and the last minute that have aggregated usage.
	Earliest int64 `json:"earliest"`
	Latest   int64 `json:"latest"`
	// Round is set from before a round's first write until after its last. So whichever process
	// finishes the round writes the same data.
	Round *round `json:"round,omitempty"`

	// sequence is the position of the stored checkpoint, for compare-and-swap.
	sequence uint64
}

type round struct {
	Through uint64    `json:"through"`
	Began   time.Time `json:"began"`
}

func (b store) checkpoint(ctx context.Context) (checkpoint, error) {
	c := checkpoint{Routers: lastBatches{}}
	stored, err := b.totals.Last(ctx, checkpointSubject)
	if err != nil || stored == nil {
		return c, err
	}
	c.sequence = stored.Sequence
	err = stream.UnpackJSON(stored.Data, &c)
	return c, err
}

// lastBatches holds each router's last batch. A router sends a batch only when the previous batch
// is stored, so a batch whose number is not higher is a duplicate.
type lastBatches map[string]lastBatch

type lastBatch struct {
	Number   uint64 `json:"number"`
	Sequence uint64 `json:"sequence"`
}

// admit reports whether a batch is new, and remembers it.
func (m lastBatches) admit(batch header, sequence uint64) bool {
	if batch.Number <= m[batch.Router].Number {
		return false
	}
	m[batch.Router] = lastBatch{batch.Number, sequence}
	return true
}

// recent returns a copy that has only the maxRouters routers that stored a batch most recently.
func (m lastBatches) recent() lastBatches {
	kept := maps.Clone(m)
	if len(m) > maxRouters {
		var sequences []uint64
		for _, last := range m {
			sequences = append(sequences, last.Sequence)
		}
		slices.Sort(sequences)
		maps.DeleteFunc(kept, func(_ string, last lastBatch) bool {
			return last.Sequence < sequences[len(sequences)-maxRouters]
		})
	}
	return kept
}

// readTotals returns the newest message of each subject that matches filter. A subject that is
// rewritten during the read appears twice in the stream, and the later message wins.
func (b store) readTotals(ctx context.Context, filter string) (map[string]stream.Message, error) {
	newest := map[string]stream.Message{}
	err := b.totals.Each(ctx, filter, func(message stream.Message) error {
		newest[message.Subject] = message
		return nil
	})
	return newest, err
}
