package app

import "testing"

func TestAForwardWorksOnlyAfterOneSet(t *testing.T) {
	panics := func(do func()) (panicked bool) {
		defer func() { panicked = recover() != nil }()
		do()
		return false
	}
	var ref Forward[int]
	if !panics(func() { ref.Get() }) {
		t.Error("Get returned before Set")
	}
	first := new(1)
	ref.Set(first)
	if !panics(func() { ref.Set(new(2)) }) {
		t.Error("a second Set was accepted")
	}
	if got := ref.Get(); got != first {
		t.Errorf("Get returned %d, want the first target", *got)
	}
}
