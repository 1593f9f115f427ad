package e2e

import (
	"strings"
	"testing"

	"github.com/tenon-faas/tenon/test/testenv"
)

// Each handler answers "cached" if its code came from a compile cache. PHP's also checks that it cannot write to that.
func TestLaterInstancesStartFromTheirTenantsCompileCache(t *testing.T) {
	t.Parallel()
	padding := strings.Repeat("padding ", 20_000)
	for language, all := range map[string]map[string]string{
		python: {"main.py": "# " + padding + `
from importlib.machinery import SourceFileLoader
def main():
    used = SourceFileLoader.get_code.__module__.endswith("compiled")
    return "cached" if used else "source"`},
		node: {"main.js": "// " + padding + `
const used = new Error().stack.includes("compiled.js");
module.exports = async () => ({ status: 200, body: used ? "cached" : "source" });`},
		php: {"main.php": "<?php // " + padding + `
function handler() {
    $file = glob(ini_get('opcache.file_cache') . '/*' . __FILE__ . '.bin');
    return $file && !is_writable($file[0]) ? 'cached' : 'source';
}`},
	} {
		t.Run(language, func(t *testing.T) {
			t.Parallel()
			f := function{
				name: "f", language: language, code: string(testenv.Zip(t, all)),
				spec: func(f *functionSpec) { f.OnceOnly = true },
			}
			first, second := shared(t).tenant(t), shared(t).tenant(t)
			first.deploy(f)
			second.deploy(f)
			first.get("/f").want(t, 200, "source")
			first.await("/f", 200, "cached")
			second.get("/f").want(t, 200, "source")
		})
	}
}
