package kube

import (
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"
)

// OnVersion is like OnChange, for a caller that must see each version of an object and not
// only the latest. before is nil for a new object, and after for one that is gone.
func (s *Store[T]) OnVersion(changed func(before, after T)) {
	var none T
	_, err := s.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(item any) { changed(none, item.(T)) },
		UpdateFunc: func(before, after any) { changed(before.(T), after.(T)) },
		DeleteFunc: func(item any) {
			if missed, ok := item.(cache.DeletedFinalStateUnknown); ok {
				item = missed.Obj
			}
			if last, ok := item.(T); ok {
				changed(last, none)
			}
		},
	})
	utilruntime.Must(err) // fails only once stopped
}
