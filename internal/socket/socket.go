// Package socket reads and writes short messages without telling Go's scheduler.
//
// An ordinary read or write wakes the scheduler's monitor thread, which then polls every 20 µs, and hands
// the processor to another thread if it finds the call still running. A write to a pod takes that long, since
// it runs the node's whole network stack. Neither is of use for a socket that never blocks.
package socket
