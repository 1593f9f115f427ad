package netstack

import (
	"strings"
	"testing"

	"github.com/tenon-faas/tenon/test/testenv"
)

const podResolver = "search tenon-workers.svc.cluster.local svc.cluster.local cluster.local corp.example\n" +
	"nameserver 10.96.0.10\noptions ndots:5\n"

func TestASandboxSearchesTheClusterButNotTheWorkersNamespace(t *testing.T) {
	for config, want := range map[string]string{
		podResolver:                          "search svc.cluster.local cluster.local corp.example\noptions ndots:5\n",
		"search corp.example\n# options x":   "search corp.example\n",
		"search a.svc.cluster.local\nsearch": "",
		"":                                   "",
	} {
		testenv.Equal(t, "the lines for "+config, searchOf(config), want)
	}
}

func FuzzSearchOf(f *testing.F) {
	f.Add(podResolver)
	f.Fuzz(func(t *testing.T, config string) {
		for line := range strings.Lines(searchOf(config)) {
			if !strings.HasPrefix(line, "search ") && !strings.HasPrefix(line, "options ") {
				t.Errorf("it keeps %q", line)
			}
		}
	})
}
