package async

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// The subjects are
//
//	<tenant's UID>.call.<id>.<held or ended>.[<source>-]<state>.<since>.<size>.<key of its parts, or ->.<function>
//	<tenant's UID>.part.<id>.<key>.<number>
//
// so the server's index counts, lists and expires a tenant's calls, and no message is read for that.
const (
	allCalls = "*.call.>"
	idLength = 26
)

func callsOf(tenant types.UID) string { return string(tenant) + ".call.>" }

func heldOf(tenant types.UID) string { return string(tenant) + ".call.*.held.>" }

// endedOf takes the result of [entry.kind].
func endedOf(tenant types.UID, kind string) string {
	return string(tenant) + ".call.*.ended." + kind + ".>"
}

func versionsOf(tenant types.UID, id string) string { return string(tenant) + ".call." + id + ".>" }

// firstPartsOf takes * for every tenant.
func firstPartsOf(tenant types.UID) string { return string(tenant) + ".part.*.*.0" }

func newToken() string { return strings.ToLower(rand.Text()[:idLength]) }

// validID also keeps a wildcard out of a filter.
func validID(id string) bool {
	return len(id) == idLength && strings.Trim(id, "abcdefghijklmnopqrstuvwxyz234567") == ""
}

// entry is what a record's subject says.
type entry struct {
	tenant types.UID
	id     string
	// state is Waiting for a call that runs, too.
	state  State
	source source
	// since is in milliseconds, and rises with every new subject of one call.
	since           int64
	size            int64
	parts, function string
}

func (e entry) time() time.Time { return time.UnixMilli(e.since) }

// kind is the word of the subject that has the source and the state.
func (e entry) kind() string {
	if e.source == fromTenant {
		return string(e.state)
	}
	return string(e.source) + "-" + string(e.state)
}

func (e entry) subject() string {
	class := "ended"
	if e.state.held() {
		class = "held"
	}
	return fmt.Sprintf("%s.call.%s.%s.%s.%d.%d.%s.%s",
		e.tenant, e.id, class, e.kind(), e.since, e.size, cmp.Or(e.parts, "-"), e.function)
}

func parseEntry(subject string) (e entry, ok bool) {
	words := strings.SplitN(subject, ".", 9)
	if len(words) != 9 || words[1] != "call" {
		return entry{}, false
	}
	e = entry{tenant: types.UID(words[0]), id: words[2], state: State(words[4]), parts: strings.TrimPrefix(words[7], "-"), function: words[8]}
	if from, state, found := strings.Cut(words[4], "-"); found {
		e.source, e.state = source(from), State(state)
	}
	e.since, _ = strconv.ParseInt(words[5], 10, 64)
	e.size, _ = strconv.ParseInt(words[6], 10, 64)
	return e, e.subject() == subject
}

// sortOut returns each call's entry, the newest first, and those that were left behind by a writer who died between its two steps.
func sortOut(subjects []string) (current, stale []entry) {
	all := make([]entry, 0, len(subjects))
	for _, subject := range subjects {
		if e, ok := parseEntry(subject); ok {
			all = append(all, e)
		}
	}
	slices.SortFunc(all, newestFirst)
	seen := make(map[string]bool, len(all))
	for _, e := range all {
		if seen[e.id] {
			stale = append(stale, e)
		} else {
			seen[e.id], current = true, append(current, e)
		}
	}
	return current, stale
}

func newestFirst(a, b entry) int {
	return cmp.Or(cmp.Compare(b.since, a.since), cmp.Compare(b.id, a.id))
}

// partSet names the parts of one body.
type partSet struct {
	tenant  types.UID
	id, key string
}

// newKey starts with the time, by which parts that never got a record are told from an upload that is under way.
func newKey(now time.Time) string { return fmt.Sprintf("%d_%s", now.Unix(), newToken()[:10]) }

func (p partSet) begun() time.Time {
	text, _, _ := strings.Cut(p.key, "_")
	seconds, _ := strconv.ParseInt(text, 10, 64)
	return time.Unix(seconds, 0)
}

func (p partSet) subject(number string) string {
	return strings.Join([]string{string(p.tenant), "part", p.id, p.key, number}, ".")
}

func parsePartSet(subject string) (p partSet, ok bool) {
	words := strings.Split(subject, ".")
	if len(words) != 5 || words[1] != "part" {
		return partSet{}, false
	}
	return partSet{types.UID(words[0]), words[2], words[3]}, true
}
