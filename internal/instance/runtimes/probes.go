package runtimes

// probe asks an interpreter where it lives, since what is on PATH is often
// a version manager's shim, or a link in a virtual environment.
type probe struct {
	wanted, program string
	args            []string
}

func probeFor(language Language) probe {
	return map[Language]probe{
		Python: {"Python 3.9", "python3", []string{"-I", "-c", pythonProbe}},
		NodeJS: {"Node.js 18", "node", []string{"-p", nodeProbe}},
		PHP:    {"PHP 8.1", "php", []string{"-d", "display_errors=stderr", "-r", phpProbe}},
		Ruby:   {"Ruby 3.0", "ruby", []string{"-rjson", "-e", rubyProbe}},
	}[language]
}

const (
	pythonProbe = `
import json, os, site, sys
print(json.dumps({
    "tooOld": sys.version_info < (3, 9),
    "executable": os.path.realpath(sys.executable),
    "libraries": [os.path.realpath(sys.base_prefix) + "/lib", sys.base_prefix + "/lib"],
    "sites": site.getsitepackages() if sys.prefix != sys.base_prefix else [],
}))`
	nodeProbe = `
const lib = path.join(process.execPath, "../../lib");
JSON.stringify({
  tooOld: parseInt(process.versions.node) < 18,
  executable: process.execPath,
  libraries: process.config.variables.node_shared || process.config.variables.node_shared_libuv ? [lib] : [],
})`
	// Of the host's settings, a function sees only the files that load extensions.
	// conda pads the paths that it compiles in with zero bytes.
	phpProbe = `
$settings = array_filter(
    array_map('trim', explode(',', php_ini_loaded_file() . ',' . php_ini_scanned_files())),
    function ($file) { return $file && preg_match('/^\s*(zend_)?extension\s*=/m', file_get_contents($file)); }
);
$extensions = strtok(ini_get('extension_dir'), "\0");
$lib = dirname(realpath(PHP_BINARY), 2) . '/lib';
echo json_encode([
    'tooOld' => PHP_VERSION_ID < 80100,
    'executable' => realpath(PHP_BINARY),
    'libraries' => array_merge([$lib], preg_grep('~^/~', [$extensions]), $settings),
]);`
	rubyProbe = `
puts JSON.generate(
  tooOld: RUBY_VERSION.to_i < 3,
  executable: File.realpath(RbConfig.ruby),
  libraries: [RbConfig::CONFIG["libdir"], Gem.default_dir]
)`
)
