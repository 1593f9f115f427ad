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

// Holding is the code that one Package, FunctionVersion or FunctionSettings holds. For a deleted object only Namespace
// and Object are set.
type Holding struct {
	// Object identifies the object within its namespace.
	Namespace, Object string
	IDs               []string
	// Inline is the size of the code in the object itself.
	Inline int64
	// Managed is set if the console made the object, so that no user's manifest names its archives.
	Managed bool
}

// quotaTracker counts the bytes that each namespace stores. It is rebuilt from the watches at every start. The cost of
// a change does not grow with what the namespace has, and a namespace that stores nothing has no account.
type quotaTracker struct {
	// mu guards both maps, and every account and charge.
	mu       sync.Mutex
	accounts map[string]*account
	// charges has, for each archive, its charge in each account that holds it. As a rule that is one.
	charges map[string][]*charge
}

// account is the storage that one namespace uses.
type account struct {
	namespace string
	objects   map[string]Holding
	charges   map[string]*charge
	// used is the sum of inline code, uploads under way, and the charges that are not unused.
	// unusedBytes is the sum of the other charges.
	used, unusedBytes int64
	// uploading counts the uploads under way.
	uploading int

	// The maps below index some of the charges, so that no operation has to go through them all.

	// unsized are archives whose size has not been read yet.
	unsized map[string]*charge
	// uploads are new archives that no object has named yet. They count as used for uploadGrace.
	uploads map[string]*charge
	// unused are archives that no object names, and that wait to be erased.
	unused map[string]*charge
	// releasing are archives that were just released, while the watches still show an object that names them.
	releasing map[string]*charge
}

// charge is one archive in one account. Unless an object names it, it is among the uploads or the unused.
type charge struct {
	account *account
	id      string
	size    int64
	// references counts the references to the archive from the account's objects.
	references int
	// managed is set if the console stored or last named the archive.
	managed bool
	// since is when it was added, released, or became unused.
	since time.Time
}

func newQuotaTracker() *quotaTracker {
	return &quotaTracker{accounts: map[string]*account{}, charges: map[string][]*charge{}}
}

func (qt *quotaTracker) accountLocked(namespace string) *account {
	a := qt.accounts[namespace]
	if a == nil {
		a = &account{
			namespace: namespace, objects: map[string]Holding{}, charges: map[string]*charge{},
			unsized: map[string]*charge{}, uploads: map[string]*charge{},
			unused: map[string]*charge{}, releasing: map[string]*charge{},
		}
		qt.accounts[namespace] = a
	}
	return a
}

func (qt *quotaTracker) closeIfEmptyLocked(a *account) {
	if len(a.objects)+len(a.charges)+a.uploading == 0 {
		delete(qt.accounts, a.namespace)
	}
}

func (qt *quotaTracker) addLocked(a *account, id string) *charge {
	c := &charge{account: a, id: id, since: time.Now()}
	a.charges[id] = c
	a.unsized[id] = c
	qt.charges[id] = append(qt.charges[id], c)
	return c
}

func (qt *quotaTracker) removeLocked(c *charge) {
	c.resizeLocked(0)
	a := c.account
	for _, index := range []map[string]*charge{a.charges, a.uploads, a.unused, a.releasing} {
		delete(index, c.id)
	}
	qt.charges[c.id] = slices.DeleteFunc(qt.charges[c.id], func(other *charge) bool { return other == c })
	if len(qt.charges[c.id]) == 0 {
		delete(qt.charges, c.id)
	}
}

// totalLocked returns the sum that the charge is part of.
func (c *charge) totalLocked() *int64 {
	if c.account.unused[c.id] != nil {
		return &c.account.unusedBytes
	}
	return &c.account.used
}

func (c *charge) resizeLocked(size int64) {
	*c.totalLocked() += size - c.size
	c.size = size
	delete(c.account.unsized, c.id)
}

func (c *charge) setUnusedLocked(unused bool) {
	a := c.account
	*c.totalLocked() -= c.size
	delete(a.uploads, c.id)
	delete(a.unused, c.id)
	if unused {
		delete(a.releasing, c.id)
		a.unused[c.id] = c
		c.since = time.Now()
	}
	*c.totalLocked() += c.size
}

// hold replaces what an object holds. It reports whether an archive of the console's has lost its last reference.
func (qt *quotaTracker) hold(now Holding) (abandoned bool) {
	qt.mu.Lock()
	defer qt.mu.Unlock()
	a := qt.accountLocked(now.Namespace)
	defer qt.closeIfEmptyLocked(a)
	before := a.objects[now.Object]
	a.objects[now.Object] = now
	if len(now.IDs) == 0 && now.Inline == 0 {
		delete(a.objects, now.Object)
	}
	a.used += now.Inline - before.Inline
	for _, id := range now.IDs {
		c := a.charges[id]
		if c == nil {
			c = qt.addLocked(a, id)
		}
		c.references++
		c.setUnusedLocked(false)
	}
	for _, id := range before.IDs {
		c := a.charges[id]
		c.references--
		switch {
		case c.references > 0:
		case c.size == 0: // so that made-up ids take no memory
			qt.removeLocked(c)
		default:
			c.managed = before.Managed
			c.setUnusedLocked(true)
			abandoned = abandoned || c.managed
		}
	}
	return abandoned
}

// balance is an account at one moment.
type balance struct {
	used, unused int64
	// unsized are archives that count as empty until setSize is called.
	unsized []string
	// lagging is set while the watches still show an object that names an archive which has just been released.
	lagging bool
}

func (qt *quotaTracker) balance(namespace string) (b balance) {
	qt.mu.Lock()
	defer qt.mu.Unlock()
	a := qt.accounts[namespace]
	if a == nil {
		return b
	}
	a.expireLocked()
	return balance{a.used, a.unusedBytes, slices.Collect(maps.Keys(a.unsized)), len(a.releasing) > 0}
}

// expireLocked ends the grace of old uploads, and the wait for watches that never showed a release.
func (a *account) expireLocked() {
	for _, c := range a.uploads {
		if time.Since(c.since) > uploadGrace {
			c.setUnusedLocked(true)
		}
	}
	maps.DeleteFunc(a.releasing, func(_ string, c *charge) bool { return time.Since(c.since) > watchLag })
}

// sizes returns the sizes of those archives that the namespace holds. It reveals nothing about the others.
func (qt *quotaTracker) sizes(namespace string, ids []string) map[string]int64 {
	qt.mu.Lock()
	defer qt.mu.Unlock()
	sizes := map[string]int64{}
	for _, id := range ids {
		if a := qt.accounts[namespace]; a != nil && a.charges[id] != nil {
			sizes[id] = a.charges[id].size
		}
	}
	return sizes
}

// reserve charges an upload before its first byte, or refuses it. Call done with the archive's id, or with "" if it was
// not stored.
func (qt *quotaTracker) reserve(q Quota, size int64) (done func(id string), err error) {
	qt.mu.Lock()
	defer qt.mu.Unlock()
	a := qt.accountLocked(q.Namespace)
	defer qt.closeIfEmptyLocked(a)
	if err := q.Check(a.used, size); err != nil {
		return nil, err
	}
	a.used += size
	a.uploading++
	return func(id string) {
		qt.mu.Lock()
		defer qt.mu.Unlock()
		defer qt.closeIfEmptyLocked(a)
		a.used -= size
		a.uploading--
		if id != "" {
			c := qt.addLocked(a, id)
			a.uploads[id] = c
			c.managed = true
			c.resizeLocked(size)
		}
	}, nil
}

// release stops counting an archive that no object names. If one still does, it notes that the watches are about to
// show that object's change.
func (qt *quotaTracker) release(id string) {
	qt.mu.Lock()
	defer qt.mu.Unlock()
	for _, c := range qt.charges[id] {
		if c.references == 0 {
			c.setUnusedLocked(true)
		} else {
			c.account.releasing[id] = c
			c.since = time.Now()
		}
	}
}

// setSize records an archive's size, which is 0 if the archive does not exist.
func (qt *quotaTracker) setSize(id string, size int64) {
	qt.mu.Lock()
	defer qt.mu.Unlock()
	for _, c := range slices.Clone(qt.charges[id]) {
		qt.setSizeLocked(c, size)
	}
}

func (qt *quotaTracker) setSizeLocked(c *charge, size int64) {
	c.resizeLocked(size)
	if size == 0 && c.references == 0 {
		qt.removeLocked(c)
		qt.closeIfEmptyLocked(c.account)
	}
}

// restored notes that an import has stored an archive. Its size is read again, and it does not count as abandoned,
// because the objects that name it are yet to be imported.
func (qt *quotaTracker) restored(id string) {
	qt.mu.Lock()
	defer qt.mu.Unlock()
	for _, c := range qt.charges[id] {
		c.account.unsized[id] = c
		c.managed = false
	}
}

// listed applies a listing of the bucket, which shows what other replicas have stored and erased. An archive that is
// missing from it is kept if its charge is newer than the listing's start.
func (qt *quotaTracker) listed(begun time.Time, sizeOf func(id string) int64) {
	qt.mu.Lock()
	defer qt.mu.Unlock()
	for _, a := range qt.accounts {
		a.expireLocked()
		for _, c := range a.charges {
			if size := sizeOf(c.id); size > 0 || c.since.Before(begun) {
				qt.setSizeLocked(c, size)
			}
		}
	}
}

// abandoned reports whether the console stored or named the archive, and every account that has it counts it as unused.
func (qt *quotaTracker) abandoned(id string) bool {
	qt.mu.Lock()
	defer qt.mu.Unlock()
	wanted := func(c *charge) bool { return !c.managed || c.account.unused[id] == nil }
	return len(qt.charges[id]) > 0 && !slices.ContainsFunc(qt.charges[id], wanted)
}

// oldestUnused returns the unused archives, oldest first, that must be erased for the rest to take at most keep bytes.
// It drops the charges for those that another namespace names, since no sweep would erase them.
func (qt *quotaTracker) oldestUnused(namespace string, keep int64) (ids []string) {
	qt.mu.Lock()
	defer qt.mu.Unlock()
	a := qt.accounts[namespace]
	if a == nil {
		return nil
	}
	for id, c := range a.unused {
		if slices.ContainsFunc(qt.charges[id], func(other *charge) bool { return other.references > 0 }) {
			qt.removeLocked(c)
		}
	}
	qt.closeIfEmptyLocked(a)
	left := a.unusedBytes
	byAge := func(x, y *charge) int { return x.since.Compare(y.since) }
	for _, c := range slices.SortedFunc(maps.Values(a.unused), byAge) {
		if left <= keep {
			break
		}
		ids = append(ids, c.id)
		left -= c.size
	}
	return ids
}
