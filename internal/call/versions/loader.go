package versions

import "context"

// Loader proves that a version can serve, before any call is sent to it.
type Loader interface {
	// Load returns nil once the key has an instance that has loaded its code, and starts one if it has none. That
	// instance then serves the key's first call. The version may have been written a moment ago.
	//
	// If the fault is in the function or its settings, the error is a *lease.Error. Any other error says nothing of
	// the code, and is one that a call could get too, such as that of a quota.
	Load(ctx context.Context, namespace string, key Key) error
}
