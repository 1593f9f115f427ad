package usage

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/tenon-faas/tenon/internal/store/stream"
)

// Imported usage keeps the UID that it was counted under, which is the UID that billing hooks received. The namespace
// that it was imported into lists those UIDs under the subject former.<its UID>, and readers add them up. So an import
// can compare each count with the stored count and add only what is missing, however often it is repeated.
const formerSubject = "former."

// formerUIDs returns the former UIDs of the namespace with the given UID, or with "*" of every namespace.
func (b store) formerUIDs(ctx context.Context, uid types.UID) (map[types.UID][]types.UID, error) {
	messages, err := b.readTotals(ctx, formerSubject+string(uid))
	if err != nil {
		return nil, err
	}
	lists := map[types.UID][]types.UID{}
	for subject, message := range messages {
		var list []types.UID
		if err := stream.UnpackJSON(message.Data, &list); err != nil {
			return nil, err
		}
		lists[types.UID(strings.TrimPrefix(subject, formerSubject))] = list
	}
	return lists, nil
}

// exported is one item of an export: either entries of one tenant at one resolution, or the UIDs
// that the tenant's usage is stored under.
type exported struct {
	Grain Period        `json:"grain,omitempty"`
	Sheet *ownerEntries `json:"sheet,omitempty"`
	UIDs  []types.UID   `json:"uids,omitempty"`
}

// span identifies the usage of one shard at one resolution, in the stretch of time that one subject covers.
type span struct {
	resolution
	start int64
	shard string
}

// Backup copies usage out of an installation and into another. Imported usage is not sent to billing hooks.
type Backup struct{ store }

// NewBackup returns a Backup without contacting the server.
func NewBackup(conn *stream.Conn) Backup { return Backup{openStore(conn, DefaultLimits())} }

// read returns all usage in a span, including what is still in the journal.
func (b Backup) read(ctx context.Context, s span) (tally, error) {
	q := Query{From: unix(s.start), To: unix(s.span.next(s.start)), By: s.grain}
	r := &queryRun{store: b.store, Query: q, sums: tally{}, whole: true}
	return r.sums, r.readShard(ctx, s.shard)
}

// Export emits the usage of the namespaces in tenants. If all is set, it emits the usage of every
// tenant that has ever existed.
func (b Backup) Export(
	ctx context.Context, tenants map[string]types.UID, all bool, emit func(tenant string, data any) error,
) error {
	former, err := b.formerUIDs(ctx, "*")
	if err != nil {
		return err
	}
	saved, err := b.checkpoint(ctx)
	if err != nil {
		return err
	}
	e := &export{Backup: b, emit: emit, found: map[string]bool{}, wants: func(o owner) bool {
		uid := tenants[o.Tenant]
		return all || o.UID == uid || slices.Contains(former[uid], o.UID)
	}}
	wanted := map[string]bool{}
	for name := range tenants {
		wanted[shardOf(name)] = true
	}
	first := MonthOf(time.Now()).AddDate(0, -1, 0).Unix() // usage that is still in the journal is recent
	if saved.Earliest != 0 {
		first = min(first, Month.start(saved.Earliest))
	}
	for i := range shards {
		shard := strconv.Itoa(i)
		for month := first; (all || wanted[shard]) && month <= time.Now().Unix(); month = Month.next(month) {
			if err := e.descend(ctx, span{byMonth(), month, shard}); err != nil {
				return err
			}
		}
	}
	for name, uid := range tenants {
		if e.found[name] {
			if err := emit(name, exported{UIDs: append(former[uid], uid)}); err != nil {
				return err
			}
		}
	}
	return nil
}

// export holds the state of one call of Export.
type export struct {
	Backup
	wants func(owner) bool
	emit  func(tenant string, data any) error
	// found has the tenants that have any usage.
	found map[string]bool
}

// descend emits a span, and then the finer spans of those of its periods that have usage.
func (e *export) descend(ctx context.Context, s span) error {
	counts, err := e.read(ctx, s)
	if err != nil {
		return err
	}
	keys := slices.DeleteFunc(counts.keys(), func(k key) bool { return !e.wants(k.owner) })
	var finer []span
	for rest := keys; len(rest) > 0; {
		one := &ownerEntries{owner: rest[0].owner}
		for ; len(rest) > 0 && rest[0].owner == one.owner && len(one.Entries) < pageEntries; rest = rest[1:] {
			one.Entries = append(one.Entries, entry{rest[0].bucket, counts[rest[0]]})
		}
		e.found[one.Tenant] = true
		if err := e.emit(one.Tenant, exported{Grain: s.grain, Sheet: one}); err != nil {
			return err
		}
	}
	for at := s.start; len(keys) > 0 && at < s.span.next(s.start); {
		switch s.resolution {
		case byMonth():
			finer = append(finer, span{byHour(), at, s.shard})
			at = Day.next(at)
		case byHour():
			if slices.ContainsFunc(keys, func(k key) bool { return k.Start == at }) {
				finer = append(finer, span{byMinute(), at, s.shard})
			}
			at = Hour.next(at)
		default:
			return nil
		}
	}
	for _, next := range finer {
		if err := e.descend(ctx, next); err != nil {
			return err
		}
	}
	return nil
}

// Import holds the state of one import of an export. Only one import may run at a time.
type Import struct {
	Backup
	// at is the span of the previous item, and have is the usage that is stored for it.
	at   span
	have tally
	// earliest and latest are the first and the last minute that the checkpoint is known to cover.
	earliest, latest int64
	changed          bool
}

// Import starts an import.
func (b Backup) Import() *Import { return &Import{Backup: b} }

var errDamaged = errors.New("it is no usage of that tenant")

// Add stores whatever is missing of an item that Export has emitted, and reports whether anything was missing. uid
// is the UID of the tenant's namespace in this installation, or blank if the tenant has none.
func (i *Import) Add(ctx context.Context, tenant string, uid types.UID, data []byte) (added bool, err error) {
	var item exported
	if err := json.Unmarshal(data, &item); err != nil {
		return false, err
	}
	if item.Sheet == nil {
		return false, i.addFormer(ctx, uid, item.UIDs)
	}
	s, err := item.span(tenant)
	if err != nil {
		return false, err
	}
	if s != i.at {
		if err := i.extendRange(ctx, s); err != nil {
			return false, err
		}
		if i.have, err = i.read(ctx, s); err != nil {
			return false, err
		}
		i.at = s
	}
	missing := tally{}
	for _, e := range item.Sheet.Entries {
		k := key{item.Sheet.owner, e.bucket}
		if more := e.beyond(i.have[k]); more != (Counts{}) {
			missing[k] = more
			i.have.add(k, more)
		}
	}
	if len(missing) == 0 {
		return false, nil
	}
	i.changed = true
	subject := s.subject(s.start, s.shard)
	if s.resolution == byMinute() {
		page := missing.encode(header{Imported: true, Latest: i.latest}, missing.keys())
		_, err = i.minutes.Append(ctx, subject, "", page)
		return true, err
	}
	return true, i.addImported(ctx, subject+"."+tenant+"."+string(item.Sheet.UID), missing)
}

// span validates an item, and returns the span that contains all of its entries.
func (item exported) span(tenant string) (span, error) {
	resolutions := map[Period]resolution{Minute: byMinute(), Hour: byHour(), Month: byMonth()}
	to, known := resolutions[item.Grain]
	one := item.Sheet
	if !known || one.Tenant != tenant || !isSubjectToken(one.UID) || len(one.Entries) == 0 ||
		len(one.Entries) > pageEntries {
		return span{}, errDamaged
	}
	s := span{to, to.span.start(one.Entries[0].Start), shardOf(tenant)}
	outside := func(e entry) bool { return e.Start <= 0 || to.span.start(e.Start) != s.start }
	if slices.ContainsFunc(one.Entries, outside) {
		return span{}, errDamaged
	}
	return s, nil
}

// isSubjectToken reports whether a UID is safe to use as one token of a subject.
func isSubjectToken(uid types.UID) bool { return len(validation.IsDNS1123Label(string(uid))) == 0 }

// beyond returns by how much each of c's counts exceeds the same count in other.
func (c Counts) beyond(other Counts) Counts {
	return Counts{
		Calls: max(c.Calls-other.Calls, 0), Errors: max(c.Errors-other.Errors, 0),
		ColdStarts: max(c.ColdStarts-other.ColdStarts, 0), Microseconds: max(c.Microseconds-other.Microseconds, 0),
		GBMicroseconds: max(c.GBMicroseconds-other.GBMicroseconds, 0), BytesOut: max(c.BytesOut-other.BytesOut, 0),
		CPUMicroseconds: max(c.CPUMicroseconds-other.CPUMicroseconds, 0),
	}
}

// extendRange widens the checkpoint's range of time, outside which readers do not look, to include
// s. It must be called before anything is stored in s.
func (i *Import) extendRange(ctx context.Context, s span) error {
	last := min(s.span.next(s.start)-1, max(time.Now().Unix(), s.start))
	if i.earliest != 0 && i.earliest <= s.start && Minute.start(last) <= i.latest {
		return nil
	}
	return i.editCheckpoint(ctx, func(c *checkpoint) {
		if c.Earliest == 0 || c.Earliest > s.start {
			c.Earliest = s.start
		}
		c.Latest = max(c.Latest, Minute.start(last))
		i.earliest, i.latest = c.Earliest, c.Latest
	})
}

// editCheckpoint changes the stored checkpoint, and retries on a conflict. As a side effect, the
// aggregator's next write conflicts, which makes it reload its state from storage.
func (b store) editCheckpoint(ctx context.Context, edit func(*checkpoint)) error {
	for {
		c, err := b.checkpoint(ctx)
		if err != nil {
			return err
		}
		edit(&c)
		if _, err := b.totals.Swap(ctx, checkpointSubject, c.sequence, stream.PackJSON(c)); !stream.IsConflict(err) {
			return err
		}
	}
}

// addImported is addTotals for usage that belongs to no round: each page keeps the header that it had.
func (b store) addImported(ctx context.Context, subject string, more tally) error {
	for part := 0; len(more) > 0; part++ {
		name := subject + "." + strconv.Itoa(part)
		totals, sequence, err := b.lastPage(ctx, name)
		if err != nil {
			return err
		}
		before := len(more)
		for _, k := range more.keys() {
			if _, has := totals.tally[k]; has || len(totals.tally) < pageEntries {
				totals.tally.add(k, more[k])
				delete(more, k)
			}
		}
		if len(more) < before {
			data := totals.tally.encode(totals.header, totals.tally.keys())
			if _, err := b.totals.Swap(ctx, name, sequence, data); err != nil {
				return err
			}
		}
	}
	return nil
}

// addFormer adds UIDs to the list of a namespace's former UIDs.
func (i *Import) addFormer(ctx context.Context, uid types.UID, more []types.UID) error {
	if uid == "" {
		return nil
	}
	lists, err := i.formerUIDs(ctx, uid)
	if err != nil {
		return err
	}
	list := lists[uid]
	for _, former := range more {
		if former != uid && !slices.Contains(list, former) {
			list = append(list, former)
		}
	}
	if len(list) == 0 {
		return nil
	}
	// The list is written even if unchanged, so that it does not expire before the usage that was just imported.
	i.changed = true
	_, err = i.totals.Append(ctx, formerSubject+string(uid), "", stream.PackJSON(list))
	return err
}

// Finish makes the aggregator count the imported usage towards the monthly caps. An empty batch makes the aggregator
// begin a round. It then finds that the checkpoint has changed, and reloads the month's totals.
func (i *Import) Finish(ctx context.Context) error {
	if !i.changed {
		return nil
	}
	if err := i.editCheckpoint(ctx, func(*checkpoint) {}); err != nil {
		return err
	}
	if _, err := i.journal.Append(ctx, "filler", "", tally{}.encode(header{}, nil)); err != nil {
		return fmt.Errorf("tell the ledger: %w", err)
	}
	return nil
}
