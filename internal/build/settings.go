package build

import "time"

// Settings are the operator's.
type Settings struct {
	// Timeout bounds one build.
	Timeout time.Duration
	Mirrors Mirrors
}

// Mirrors are the URLs of registries to use in place of the public ones. Any may be blank.
type Mirrors struct{ PyPI, NPM, Go, Composer, RubyGems string }
