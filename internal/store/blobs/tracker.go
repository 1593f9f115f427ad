package blobs

import (
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	// uploadGrace is how long an upload counts towards the quota while no object names it.
	uploadGrace = 2 * time.Minute
	// watchLag is how long after a release the watches may still show the object that named the archive.
	watchLag = 2 * time.Second
)

// Holding is what one Package or FunctionSettings keeps. That of a deleted object has only Namespace and Object.
type Holding struct {
	// Object tells it from the others of its namespace.
	Namespace, Object string
	IDs               []string
	// Inline is the size of the code in the object itself.
	Inline int64
	// Managed is set if the console made the object, so that no user's manifest names its archives.
	Managed bool
}

// ledger counts each namespace's bytes. It is rebuilt from the watches at every start, and each change costs the
// same however much the namespace has. A namespace with nothing has no account.
type ledger struct {
	mu       sync.Mutex
	accounts map[string]*account
	// charges has, for each archive, those of the accounts that hold it: as a rule, one.
	charges map[string][]*charge
}

type account struct {
	namespace string
	objects   map[string]Holding
	charges   map[string]*charge
	// used is the sum of inline code, uploads under way, and the charges that are not unused.
	// unusedBytes is the sum of the other charges.
	used, unusedBytes int64
	uploading         int

	// These index some of the charges, so that nothing has to go through them all.
	unsized, uploads, unused, releasing map[string]*charge
}

// charge is one archive in one account. Unless an object names it, it is among the uploads or the unused.
type charge struct {
	account *account
	id      string
	size    int64
	names   int
	managed bool
	// since is when it was added, released, or became unused.
	since time.Time
}

func newLedger() *ledger {
	return &ledger{accounts: map[string]*account{}, charges: map[string][]*charge{}}
}

func (l *ledger) accountLocked(namespace string) *account {
	a := l.accounts[namespace]
	if a == nil {
		a = &account{
			namespace: namespace, objects: map[string]Holding{}, charges: map[string]*charge{},
			unsized: map[string]*charge{}, uploads: map[string]*charge{},
			unused: map[string]*charge{}, releasing: map[string]*charge{},
		}
		l.accounts[namespace] = a
	}
	return a
}

func (l *ledger) closeIfEmptyLocked(a *account) {
	if len(a.objects)+len(a.charges)+a.uploading == 0 {
		delete(l.accounts, a.namespace)
	}
}

func (l *ledger) addLocked(a *account, id string) *charge {
	c := &charge{account: a, id: id, since: time.Now()}
	a.charges[id], a.unsized[id] = c, c
	l.charges[id] = append(l.charges[id], c)
	return c
}

func (l *ledger) removeLocked(c *charge) {
	c.resize(0)
	a := c.account
	for _, index := range []map[string]*charge{a.charges, a.uploads, a.unused, a.releasing} {
		delete(index, c.id)
	}
	l.charges[c.id] = slices.DeleteFunc(l.charges[c.id], func(other *charge) bool { return other == c })
	if len(l.charges[c.id]) == 0 {
		delete(l.charges, c.id)
	}
}

// total returns the sum that the charge is part of.
func (c *charge) total() *int64 {
	if c.account.unused[c.id] != nil {
		return &c.account.unusedBytes
	}
	return &c.account.used
}

func (c *charge) resize(size int64) {
	*c.total() += size - c.size
	c.size = size
	delete(c.account.unsized, c.id)
}

func (c *charge) setUnused(unused bool) {
	a := c.account
	*c.total() -= c.size
	delete(a.uploads, c.id)
	delete(a.unused, c.id)
	if unused {
		delete(a.releasing, c.id)
		a.unused[c.id], c.since = c, time.Now()
	}
	*c.total() += c.size
}

// hold replaces what an object keeps. It reports whether an archive of the console's has lost its last name.
func (l *ledger) hold(now Holding) (abandoned bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := l.accountLocked(now.Namespace)
	defer l.closeIfEmptyLocked(a)
	before := a.objects[now.Object]
	a.objects[now.Object] = now
	if len(now.IDs) == 0 && now.Inline == 0 {
		delete(a.objects, now.Object)
	}
	a.used += now.Inline - before.Inline
	for _, id := range now.IDs {
		c := a.charges[id]
		if c == nil {
			c = l.addLocked(a, id)
		}
		c.names++
		c.setUnused(false)
	}
	for _, id := range before.IDs {
		c := a.charges[id]
		c.names--
		switch {
		case c.names > 0:
		case c.size == 0: // so that made-up ids take no room
			l.removeLocked(c)
		default:
			c.managed = before.Managed
			c.setUnused(true)
			abandoned = abandoned || c.managed
		}
	}
	return abandoned
}

// balance is an account at one moment.
type balance struct {
	used, unused int64
	// unsized are archives that count as empty until setSize.
	unsized []string
	// lagging is set while the watches still show an object that names an archive which has just been released.
	lagging bool
}

func (l *ledger) balance(namespace string) (b balance) {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := l.accounts[namespace]
	if a == nil {
		return b
	}
	a.expire()
	return balance{a.used, a.unusedBytes, slices.Collect(maps.Keys(a.unsized)), len(a.releasing) > 0}
}

func (a *account) expire() {
	for _, c := range a.uploads {
		if time.Since(c.since) > uploadGrace {
			c.setUnused(true)
		}
	}
	maps.DeleteFunc(a.releasing, func(_ string, c *charge) bool { return time.Since(c.since) > watchLag })
}

// sizes returns those of the archives that the namespace holds, and tells nothing of others.
func (l *ledger) sizes(namespace string, ids []string) map[string]int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	sizes := map[string]int64{}
	for _, id := range ids {
		if a := l.accounts[namespace]; a != nil && a.charges[id] != nil {
			sizes[id] = a.charges[id].size
		}
	}
	return sizes
}

// reserve counts an upload from before its first byte. done takes the archive's id, or "" if it was not stored.
func (l *ledger) reserve(q Quota, size int64) (done func(id string), err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := l.accountLocked(q.Namespace)
	defer l.closeIfEmptyLocked(a)
	if err := q.Check(a.used, size); err != nil {
		return nil, err
	}
	a.used += size
	a.uploading++
	return func(id string) {
		l.mu.Lock()
		defer l.mu.Unlock()
		defer l.closeIfEmptyLocked(a)
		a.used -= size
		a.uploading--
		if id != "" {
			c := l.addLocked(a, id)
			a.uploads[id], c.managed = c, true
			c.resize(size)
		}
	}, nil
}

// release stops counting an upload that was never named, and notes that the watches are about to free any other.
func (l *ledger) release(id string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range l.charges[id] {
		if c.names == 0 {
			c.setUnused(true)
		} else {
			c.account.releasing[id], c.since = c, time.Now()
		}
	}
}

// setSize takes 0 for an archive that does not exist.
func (l *ledger) setSize(id string, size int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range slices.Clone(l.charges[id]) {
		l.setSizeLocked(c, size)
	}
}

func (l *ledger) setSizeLocked(c *charge, size int64) {
	c.resize(size)
	if size == 0 && c.names == 0 {
		l.removeLocked(c)
		l.closeIfEmptyLocked(c.account)
	}
}

// restored has an archive that an import has stored measured again, and kept for the objects that are to come.
func (l *ledger) restored(id string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range l.charges[id] {
		c.account.unsized[id], c.managed = c, false
	}
}

// listed applies a listing of the store, which shows what other replicas have stored and erased.
func (l *ledger) listed(begun time.Time, sizeOf func(id string) int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, a := range l.accounts {
		a.expire()
		for _, c := range a.charges {
			if size := sizeOf(c.id); size > 0 || c.since.Before(begun) {
				l.setSizeLocked(c, size)
			}
		}
	}
}

// abandoned reports whether the console stored or named the archive, and nothing has a use for it now.
func (l *ledger) abandoned(id string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	wanted := func(c *charge) bool { return !c.managed || c.account.unused[id] == nil }
	return len(l.charges[id]) > 0 && !slices.ContainsFunc(l.charges[id], wanted)
}

// oldestUnused returns the unused archives that must go for the rest to take no more than keep bytes.
// It stops counting those that another namespace names, since no sweep would erase them.
func (l *ledger) oldestUnused(namespace string, keep int64) (ids []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := l.accounts[namespace]
	if a == nil {
		return nil
	}
	for id, c := range a.unused {
		if slices.ContainsFunc(l.charges[id], func(other *charge) bool { return other.names > 0 }) {
			l.removeLocked(c)
		}
	}
	l.closeIfEmptyLocked(a)
	left := a.unusedBytes
	for _, c := range slices.SortedFunc(maps.Values(a.unused), func(x, y *charge) int { return x.since.Compare(y.since) }) {
		if left <= keep {
			break
		}
		ids, left = append(ids, c.id), left-c.size
	}
	return ids
}
