package usage

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/store/stream"
)

// pageEntries keeps a message below JetStream's 1 MiB, with the longest names.
const pageEntries = 1000

// owner is a tenant. A namespace that is made again is another.
type owner struct {
	Tenant string    `json:"tenant"`
	UID    types.UID `json:"uid"`
}

// slot is what an owner's counts are kept apart by.
type slot struct {
	Function string `json:"function"`
	// Start is that of a minute, an hour or a month, in Unix time.
	Start int64 `json:"start"`
	terms
}

type key struct {
	owner
	slot
}

func (k key) compare(o key) int {
	return cmp.Or(strings.Compare(k.Tenant, o.Tenant), cmp.Compare(k.UID, o.UID), strings.Compare(k.Function, o.Function),
		cmp.Compare(k.Start, o.Start), strings.Compare(k.Plan, o.Plan), strings.Compare(k.Currency, o.Currency),
		cmp.Compare(k.MillionCalls, o.MillionCalls), cmp.Compare(k.GBSecond, o.GBSecond), cmp.Compare(k.GBOut, o.GBOut))
}

// in returns k for the whole of a longer period.
func (k key) in(period Period) key {
	k.Start = period.start(k.Start)
	return k
}

// tally is usage in memory.
type tally map[key]Counts

func (t tally) add(k key, more Counts) {
	counts := t[k]
	counts.Add(more)
	t[k] = counts
}

func (t tally) keys() []key { return slices.SortedFunc(maps.Keys(t), key.compare) }

// split parts t by the subjects that its keys are stored under.
func (t tally) split(subject func(key) string) map[string]tally {
	parts := map[string]tally{}
	for k, counts := range t {
		name := subject(k)
		if parts[name] == nil {
			parts[name] = tally{}
		}
		parts[name][k] = counts
	}
	return parts
}

// header is the first line of a page. Each further one is a sheet, so a reader skips other tenants without parsing them.
type header struct {
	// Router and Number name a batch in the journal. A router's numbers rise.
	Router string `json:"router,omitzero"`
	Number uint64 `json:"number,omitzero"`
	// Through is, in the books, the journal's last batch that the page accounts for.
	Through uint64 `json:"through,omitzero"`
	// Latest is, among the minutes, the last that had been booked by then.
	Latest int64 `json:"latest,omitzero"`
	// Imported is set for minutes that an import has added, which are of no round.
	Imported bool `json:"imported,omitzero"`
}

type sheet struct {
	owner
	Entries []entry `json:"entries"`
}

type entry struct {
	slot
	Counts
}

// page is one message, decoded.
type page struct {
	header
	tally tally
}

// encode stores the given keys of t, which are sorted.
func (t tally) encode(h header, keys []key) []byte {
	var text bytes.Buffer
	lines := json.NewEncoder(&text)
	_ = lines.Encode(h) // plain data
	for len(keys) > 0 {
		s := sheet{owner: keys[0].owner}
		for ; len(keys) > 0 && keys[0].owner == s.owner; keys = keys[1:] {
			s.Entries = append(s.Entries, entry{keys[0].slot, t[keys[0]]})
		}
		_ = lines.Encode(s)
	}
	return stream.Pack(text.Bytes())
}

// decode keeps the entries of one tenant, or with "" of all.
func decode(data []byte, tenant string) (page, error) {
	p := page{tally: tally{}}
	text, err := stream.Unpack(data)
	if err != nil {
		return p, err
	}
	first, text, _ := bytes.Cut(text, []byte("\n"))
	if err := json.Unmarshal(first, &p.header); err != nil {
		return p, fmt.Errorf("stored usage: %w", err)
	}
	wanted := []byte(`{"tenant":"` + tenant + `"`)
	for line := range bytes.Lines(text) {
		if tenant != "" && !bytes.HasPrefix(line, wanted) {
			continue
		}
		var s sheet
		if err := json.Unmarshal(line, &s); err != nil {
			return p, fmt.Errorf("stored usage: %w", err)
		}
		for _, e := range s.Entries {
			p.tally.add(key{s.owner, e.slot}, e.Counts)
		}
	}
	return p, nil
}
