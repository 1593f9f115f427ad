package host

import (
	"slices"
	"strings"
)

// imageVariables picks, from the worker's own environment, what an instance would get from the image in a pod of its
// own. A process cannot tell the image's variables from those that its pod adds, which may hold credentials. So only
// names pass that the stock images set, or by which an image tells an interpreter where its files are.
func imageVariables(environ []string) []string {
	names := []string{
		"PATH", "LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "TZ", "LD_LIBRARY_PATH", "SSL_CERT_FILE", "SSL_CERT_DIR",
		"GPG_KEY", "PYTHON_VERSION", "PYTHON_SHA256", "PYTHONPATH", "VIRTUAL_ENV",
		"NODE_VERSION", "YARN_VERSION", "NODE_PATH", "NODE_ENV", "NODE_OPTIONS", "NODE_EXTRA_CA_CERTS",
		"GOLANG_VERSION", "GOTOOLCHAIN", "GOPATH",
		"GPG_KEYS", "PHP_VERSION", "PHP_INI_DIR", "PHP_INI_SCAN_DIR", "PHPIZE_DEPS", "PHP_CFLAGS", "PHP_CPPFLAGS",
		"PHP_LDFLAGS", "PHP_URL", "PHP_ASC_URL", "PHP_SHA256",
		"RUBY_VERSION", "RUBY_DOWNLOAD_URL", "RUBY_DOWNLOAD_SHA256", "RUBYLIB", "RUBYOPT", "GEM_HOME", "GEM_PATH",
		"BUNDLE_SILENCE_ROOT_WARNING", "BUNDLE_APP_CONFIG",
	}
	return slices.DeleteFunc(slices.Clone(environ), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return !slices.Contains(names, name)
	})
}
