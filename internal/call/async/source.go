package async

// source says where a call came from.
//
// A tenant does not control how many calls the public and its triggers store. So each of those may fill only a share of
// the tenant's limits, and a quarter is always left for the tenant's own calls.
type source string

const (
	fromTenant source = ""
	// fromPublic is a caller with no credential, on a public route.
	fromPublic source = "public"
	// fromTrigger is a message or event that a queue or watch trigger has given up on.
	fromTrigger source = "trigger"
)

// share returns the part of a tenant's limit that the source may fill.
func (s source) share(limit load) load {
	parts := int64(1)
	switch s {
	case fromPublic:
		parts = 2
	case fromTrigger:
		parts = 4
	}
	return load{max(limit.calls/parts, 1), limit.bytes / parts}
}

// loads holds a load for each source.
type loads map[source]load

func (l loads) add(from source, more load) { l[from] = l[from].plus(more) }

func (l loads) total() (sum load) {
	for _, one := range l {
		sum = sum.plus(one)
	}
	return sum
}
