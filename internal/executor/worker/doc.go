// Package worker is the leader's side of the workers: the pods that run many tenants' instances as sandboxes.
//
// The [Fleet] watches those pods, and keeps one connection to each. It places new instances, hands over those of a
// worker that drains, and finds the ones that an earlier leader has left. It makes no request to Kubernetes.
//
// Tenants' code runs in a worker, so nothing that a worker says is trusted beyond the instances that it was given.
//
// Fleet.mu guards every group, worker and instance. Only the metrics and the log are called while it is held.
package worker
