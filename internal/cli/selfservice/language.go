package selfservice

import (
	"path"
	"slices"
	"strings"

	"github.com/tenon-faas/tenon/internal/instance/runtimes"
)

// languageOf guesses the language of some files, or returns "". It tries each kind of sign, the strongest first,
// and takes the first that points to exactly one language.
func languageOf(names []string) runtimes.Language {
	for _, sign := range []func(string) runtimes.Language{byMainFile, byManifest, byTopLevelFile, byExtension} {
		found := slices.DeleteFunc(each(names, sign), func(l runtimes.Language) bool { return l == "" })
		slices.Sort(found)
		found = slices.Compact(found)
		if len(found) == 1 {
			return found[0]
		}
	}
	return ""
}

func byMainFile(name string) runtimes.Language {
	if stem := strings.TrimSuffix(name, path.Ext(name)); stem != "main" && stem != "index" {
		return ""
	}
	return byExtension(name)
}

func byManifest(name string) runtimes.Language {
	for _, language := range runtimes.Languages() {
		if name == language.Manifest() {
			return language
		}
	}
	return ""
}

func byTopLevelFile(name string) runtimes.Language {
	if path.Dir(name) != "." {
		return ""
	}
	return byExtension(name)
}

func byExtension(name string) runtimes.Language {
	return runtimes.ForExtension(strings.ToLower(path.Ext(name)))
}

// entrypointOf guesses the entry point of a Python folder that has only one module at its top. Otherwise it returns "".
func entrypointOf(language runtimes.Language, names []string) string {
	modules := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return path.Dir(name) != "." || path.Ext(name) != ".py"
	})
	if language != runtimes.Python || len(modules) != 1 {
		return ""
	}
	return strings.TrimSuffix(modules[0], ".py") + ".main"
}
