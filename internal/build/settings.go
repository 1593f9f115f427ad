package build

import (
	"time"

	"github.com/tenon-faas/tenon/internal/instance/runtimes"
)

// Settings are the operator's settings for builds.
type Settings struct {
	// Timeout bounds one build.
	Timeout time.Duration
	Mirrors Mirrors
}

// Mirrors are the URLs of registries to use in place of the public ones. Any may be blank.
type Mirrors struct{ PyPI, NPM, Go, Composer, RubyGems string }

func (m Mirrors) of(language runtimes.Language) string {
	return map[runtimes.Language]string{
		runtimes.Python: m.PyPI,
		runtimes.NodeJS: m.NPM,
		runtimes.Go:     m.Go,
		runtimes.PHP:    m.Composer,
		runtimes.Ruby:   m.RubyGems,
	}[language]
}
