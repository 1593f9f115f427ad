package app

import (
	"fmt"
	"sync/atomic"
)

// Forward is a reference to a part that has not been constructed yet. It breaks a cycle between parts that call
// each other only once they run: the first is given a function that calls Get, and Set is called as soon as the
// second exists. The zero value is unset.
type Forward[T any] struct{ target atomic.Pointer[T] }

// Set makes the reference point to target. It panics if it is called twice.
func (f *Forward[T]) Set(target *T) {
	if !f.target.CompareAndSwap(nil, target) {
		panic(fmt.Sprintf("app: the forward reference to %T was set twice", target))
	}
}

// Get returns the target. It panics before Set, since then a constructor has used a part that does not exist.
func (f *Forward[T]) Get() *T {
	target := f.target.Load()
	if target == nil {
		panic(fmt.Sprintf("app: the forward reference to %T was used before it was set", target))
	}
	return target
}
