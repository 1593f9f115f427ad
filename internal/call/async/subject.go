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

// callsOf and the functions below return filters of subjects.
func callsOf(tenant types.UID) string { return string(tenant) + ".call.>" }

func heldOf(tenant types.UID) string { return string(tenant) + ".call.*.held.>" }

// endedOf matches a tenant's ended calls of one kind, as from [entry.kind].
func endedOf(tenant types.UID, kind string) string {
	return string(tenant) + ".call.*.ended." + kind + ".>"
}

func versionsOf(tenant types.UID, id string) string { return string(tenant) + ".call." + id + ".>" }

// firstPartsOf matches the first part of each large body. tenant may be *, for all tenants.
func firstPartsOf(tenant types.UID) string { return string(tenant) + ".part.*.*.0" }

func newToken() string { return strings.ToLower(rand.Text()[:idLength]) }

// validID reports whether id has the form of a call's. It also keeps wildcards out of filters.
func validID(id string) bool {
	return len(id) == idLength && strings.Trim(id, "abcdefghijklmnopqrstuvwxyz234567") == ""
}

// entry is the parsed subject of a record.
type entry struct {
	tenant types.UID
	id     string
	// state is Waiting for a call that runs, too.
	state  State
	source source
	// since is when the call got this subject, in Unix milliseconds. It rises with each new subject of one call.
	since           int64
	size            int64
	parts, function string
}

func (e entry) time() time.Time { return time.UnixMilli(e.since) }

// kind returns the token of the subject that holds the source and the state.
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
	tokens := strings.SplitN(subject, ".", 9)
	if len(tokens) != 9 || tokens[1] != "call" {
		return entry{}, false
	}
	e = entry{
		tenant:   types.UID(tokens[0]),
		id:       tokens[2],
		state:    State(tokens[4]),
		parts:    strings.TrimPrefix(tokens[7], "-"),
		function: tokens[8],
	}
	if from, state, found := strings.Cut(tokens[4], "-"); found {
		e.source, e.state = source(from), State(state)
	}
	e.since, _ = strconv.ParseInt(tokens[5], 10, 64)
	e.size, _ = strconv.ParseInt(tokens[6], 10, 64)
	return e, e.subject() == subject
}

// currentEntries returns the current entry of each call, the newest first. stale holds the older versions that remain
// because their writer died between saving a new version and deleting the old.
func currentEntries(subjects []string) (current, stale []entry) {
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
			seen[e.id] = true
			current = append(current, e)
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

// newKey returns a key for a body's parts. It starts with the time, so that parts which never got a record can be
// distinguished from an upload that is under way.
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
	tokens := strings.Split(subject, ".")
	if len(tokens) != 5 || tokens[1] != "part" {
		return partSet{}, false
	}
	return partSet{types.UID(tokens[0]), tokens[2], tokens[3]}, true
}
