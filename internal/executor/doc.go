// Package executor is the autoscaler. It starts the instances that run functions, hands them to calls, and stops them
// when they are idle, outdated or evicted. A [Backend] does the starting: as processes, or as pods. On a cluster
// that has [Workers], those start the instances that need no pod.
//
// A warm call takes its own function's lock, and no lock that tenants share. A function with no instance has no
// goroutine and no timer.
//
// # Parts
//
//   - A tenantState holds one tenant's functions and pools, and syncs them with the cached objects.
//   - A function belongs to one [versions.Key]. It holds its spec, the instances of its current revision and the calls
//     that wait. Every change ends in function.reconcileLocked, which acts on the state alone.
//   - A family holds the functions of one Function. That of a key which nothing points at is made for a call or a
//     Load, and freed when it is unused.
//   - A coldStart gets a generic instance from a source (a worker, the tenant's pool, the standby pools or the
//     backend) and loads the function into it. It either adds an instance, or replaces one that still serves.
//   - An instance has an instanceState, and a driver that hides whether it is local or remote.
//   - Package capacity decides whether an instance may start, and which instance is evicted for it.
//
// # Lock order
//
//  1. tenantState.syncMu
//  2. function.mu or pool.mu. No goroutine holds two of these.
//  3. The locks of what those call, none of which calls back while it holds its lock: the ledger, the standby pools,
//     the awaited starts, the work queues, the [Routers], the [Workers] and the [Backend].
//
// tenantState.functionsMu may be taken under syncMu, and nameSet.mu under any of these. Nothing is taken under either.
//
// A method whose name ends in Locked needs its receiver's lock. For a coldStart, a bridge, an instance, a driver and
// a lease, that is the lock of their function. For a spare, it is the lock of its pool.
package executor
