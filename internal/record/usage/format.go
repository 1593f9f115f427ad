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

// pageEntries is the most entries in one message. It keeps a message below JetStream's 1 MiB, even
// with the longest names.
const pageEntries = 1000

// owner identifies a tenant. A namespace that is deleted and created again is a different owner.
type owner struct {
	Tenant string    `json:"tenant"`
	UID    types.UID `json:"uid"`
}

// bucket identifies one of an owner's counts: by function, time and prices.
type bucket struct {
	Function string `json:"function"`
	// Start is the start of a minute, an hour or a month, in Unix time.
	Start int64 `json:"start"`
	pricing
}

type key struct {
	owner
	bucket
}

func (k key) compare(o key) int {
	return cmp.Or(
		strings.Compare(k.Tenant, o.Tenant), cmp.Compare(k.UID, o.UID), strings.Compare(k.Function, o.Function),
		cmp.Compare(k.Start, o.Start), strings.Compare(k.Plan, o.Plan), strings.Compare(k.Currency, o.Currency),
		cmp.Compare(k.MillionCalls, o.MillionCalls), cmp.Compare(k.GBSecond, o.GBSecond), cmp.Compare(k.GBOut, o.GBOut),
		cmp.Compare(k.CPUSecond, o.CPUSecond),
	)
}

// in returns k with its time rounded down to the start of a longer period.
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

// split groups t by the subjects that its keys are stored under.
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

// header is the first line of a page. Each further line is one ownerEntries, so a reader can skip
// other tenants without parsing their entries.
type header struct {
	// Router and Number name a batch in the journal. A router's numbers rise.
	Router string `json:"router,omitzero"`
	Number uint64 `json:"number,omitzero"`
	// Through is set on aggregated pages. It is the journal's last batch that the page includes.
	Through uint64 `json:"through,omitzero"`
	// Latest is set on pages of minutes. It is the last minute that had been aggregated when the page was written.
	Latest int64 `json:"latest,omitzero"`
	// Imported is set on pages of minutes that an import has added, which belong to no round.
	Imported bool `json:"imported,omitzero"`
}

type ownerEntries struct {
	owner
	Entries []entry `json:"entries"`
}

type entry struct {
	bucket
	Counts
}

// page is one message, decoded.
type page struct {
	header
	tally tally
}

// encode returns a page with the given keys of t, which must be sorted.
func (t tally) encode(h header, keys []key) []byte {
	var text bytes.Buffer
	lines := json.NewEncoder(&text)
	_ = lines.Encode(h) // plain data
	for len(keys) > 0 {
		s := ownerEntries{owner: keys[0].owner}
		for ; len(keys) > 0 && keys[0].owner == s.owner; keys = keys[1:] {
			s.Entries = append(s.Entries, entry{keys[0].bucket, t[keys[0]]})
		}
		_ = lines.Encode(s)
	}
	return stream.Pack(text.Bytes())
}

// decode parses a page. It keeps only the entries of the given tenant, or all entries if tenant is blank.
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
		var s ownerEntries
		if err := json.Unmarshal(line, &s); err != nil {
			return p, fmt.Errorf("stored usage: %w", err)
		}
		for _, e := range s.Entries {
			p.tally.add(key{s.owner, e.bucket}, e.Counts)
		}
	}
	return p, nil
}
