// Package app wires together the parts of Tenon that `tenon serve` and a cluster have in common, so that each is
// constructed in one place. The packages serve and cluster add what differs between the two: what starts an
// instance, whether the parts reach each other by a function call or over the network, and the listeners.
//
// The parts are constructed in layers, each of which needs only the ones before it:
//
//  1. [NewRecords]: the stores in JetStream.
//  2. [NewCompute]: the executor, builds and the linter, on the caller's backend.
//  3. [NewControllers]: the tenant registry and the background controllers, on the caller's router.
//  4. [NewOperatorAPI] and [NewConsole]: what the operator and the tenants talk to.
//
// Every constructor gets all its dependencies, and starts no controller. Where two parts need each other, the
// first gets a [Forward] to the second. Constructors add watches and handlers to the connection to Kubernetes, so
// all must have returned before that connection runs. The caller decides the order of start-up and shutdown.
package app
