package runtimes

import (
	"slices"
	"strings"
)

// pythonIsolated keeps the host's settings from Python, which then ignores every PYTHON* variable.
const pythonIsolated = "-I"

// startVariables returns the names that an interpreter, its C libraries or its runtime read before
// a function is loaded. A name that ends in * is a prefix.
func (l Language) startVariables() []string {
	system := []string{
		"TZ", "TZDIR", "LANG", "LANGUAGE", "LC_*", "LOCPATH", "LD_*", "MALLOC_*", "GLIBC_TUNABLES",
		"RES_OPTIONS", "LOCALDOMAIN", "OPENSSL_*", "SSL_CERT_*", "SSLKEYLOGFILE", "HOME", "TMPDIR",
	}
	switch l {
	case Python:
		return append(system, "PYTHON*", "FLASK_DEBUG", "PYDANTIC_*", "TENON_PYTHON_FORM")
	case NodeJS:
		proxies := []string{"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"}
		return slices.Concat(system, proxies, []string{"NODE_*", "UV_*", "ICU_*", "FORCE_COLOR", "NO_COLOR"})
	case PHP:
		return append(system, "PHPRC", "PHP_INI_SCAN_DIR", "USE_ZEND_*", "ZEND_*", "XDEBUG_*")
	case Ruby:
		return append(system, "RUBY*", "GEM_*")
	}
	return nil // a Go function always starts with its variables
}

// NeedsRestart reports whether one of a function's variables would come too late for an interpreter
// that has started without them. A fresh one must then replace it: see [Command.Restart].
func (l Language) NeedsRestart(variables map[string]string) bool {
	// These are common, and either always in effect or read only by a function's own code.
	harmless := []string{"PYTHONUNBUFFERED", "PYTHONDONTWRITEBYTECODE", "NODE_ENV"}
	for _, pattern := range l.startVariables() {
		prefix, isPrefix := strings.CutSuffix(pattern, "*")
		for name := range variables {
			matches := name == pattern || isPrefix && strings.HasPrefix(name, prefix)
			if matches && !slices.Contains(harmless, name) {
				return true
			}
		}
	}
	return false
}

// Restart returns the arguments and the environment of an interpreter that starts with a function's
// variables. dir is as for Argv. Run it in the code's directory, against which those resolve paths.
func (c Command) Restart(dir string, variables map[string]string) (argv, env []string) {
	argv = c.Argv(dir)
	if at := slices.Index(argv, pythonIsolated); at >= 0 {
		argv[at] = "-s" // the part of isolation that leaves out the user's own site-packages
	}
	return argv, slices.Concat(c.Env, Environ(variables))
}
