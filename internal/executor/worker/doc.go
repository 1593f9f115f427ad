// Package worker is the leader's side of the workers: the pods that run many tenants' instances as sandboxes.
package worker
