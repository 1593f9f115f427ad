package deploy

import (
	"cmp"
	"io"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/tenon-faas/tenon/internal/instance/runtimes"
	"github.com/tenon-faas/tenon/internal/store/unzip"
)

// AnyLanguage has the language of a new function guessed from the zip's files.
const AnyLanguage = "auto"

// languageOf returns the language of a source file, or "".
func languageOf(file string) runtimes.Language {
	switch strings.ToLower(path.Ext(file)) {
	case ".py":
		return runtimes.Python
	case ".js", ".mjs", ".cjs":
		return runtimes.NodeJS
	case ".go":
		return runtimes.Go
	case ".php":
		return runtimes.PHP
	case ".rb":
		return runtimes.Ruby
	}
	return ""
}

// GuessLanguage returns the language of a zip's files, or "" if they do not tell. It goes by the first of these that
// points at one language alone: a main or index file at the top, a manifest, the files at the top, and all files.
// Where scripts stand beside another language, they are taken for its pages'.
func GuessLanguage(files []string) runtimes.Language {
	var mains, manifests, top, all []runtimes.Language
	for _, file := range files {
		language := languageOf(file)
		all = append(all, language)
		if strings.Contains(file, "/") {
			continue
		}
		top = append(top, language)
		if stem := strings.TrimSuffix(file, path.Ext(file)); stem == "main" || stem == "index" {
			mains = append(mains, language)
		}
		for _, language := range runtimes.Languages() {
			if language.NamesDependencies([]string{file}) || file == language.Manifest() {
				manifests = append(manifests, language)
			}
		}
	}
	for _, found := range [][]runtimes.Language{mains, manifests, top, all} {
		slices.Sort(found)
		found = slices.DeleteFunc(slices.Compact(found), func(l runtimes.Language) bool { return l == "" })
		if len(found) == 2 {
			found = slices.DeleteFunc(found, func(l runtimes.Language) bool { return l == runtimes.NodeJS })
		}
		if len(found) == 1 {
			return found[0]
		}
	}
	return ""
}

func defaultEntrypoint(language runtimes.Language) string {
	return map[runtimes.Language]string{runtimes.Python: "main.main", runtimes.NodeJS: "main"}[language]
}

// pythonModules describes the top of a Python zip. The runtimes of the other languages find their file themselves.
type pythonModules struct {
	// names are those of its modules and folders.
	names []string
	// entrypoint is that of its main module, or "" if it has no plain one.
	entrypoint string
}

// maxScanned is how much of a module is searched for its handler.
const maxScanned = 256 << 10

var pythonFunction = regexp.MustCompile(`(?m)^\x{FEFF}?(?:async +)?def +(\w+) *\(`)

// DefaultEntrypoint returns the entry point that a new function gets if its request names none. files are those of its
// zip, without a folder that holds all of them, or nil for a text.
func DefaultEntrypoint(language runtimes.Language, files []unzip.File) string {
	var code newCode
	if language == runtimes.Python {
		var names []string
		for _, f := range files {
			names = append(names, f.Path)
		}
		code.modules = modulesIn(names, func() []unzip.File { return files })
	}
	return code.entrypointFor(defaultEntrypoint(language))
}

// filesIn returns the files of a zip that has been inspected, without a folder that holds all of them.
func filesIn(zip *io.SectionReader) []unzip.File {
	files, top, _ := unzip.Files(zip)
	return unzip.Within(top, files)
}

// modulesIn describes a zip, whose files are as [unzip.Inspect] gives them. It calls open only if it must read one.
func modulesIn(files []string, open func() []unzip.File) (m pythonModules) {
	var modules []string
	for _, file := range files {
		folder, _, nested := strings.Cut(file, "/")
		module, isModule := strings.CutSuffix(file, ".py")
		switch {
		case nested:
			m.names = append(m.names, folder)
		case isModule:
			modules = append(modules, module)
		}
	}
	m.names = append(slices.Compact(m.names), modules...)
	switch module := mainModule(modules); module {
	case "":
	case "main":
		m.entrypoint = defaultEntrypoint(runtimes.Python)
	default:
		m.entrypoint = module + "." + handlerIn(headOf(open(), module+".py"))
	}
	return m
}

// mainModule picks the module that has the handler, or "".
func mainModule(modules []string) string {
	if slices.Contains(modules, "__init__") { // the zip is a package, which the entry point may name
		return ""
	}
	for _, usual := range []string{"main", "app", "handler", "index", "lambda_function", "function"} {
		if slices.Contains(modules, usual) {
			return usual
		}
	}
	modules = slices.DeleteFunc(slices.Clone(modules), func(module string) bool {
		return module == "setup" || module == "conftest" || strings.HasPrefix(module, "test_")
	})
	if len(modules) != 1 || strings.Contains(modules[0], ".") {
		return ""
	}
	return modules[0]
}

// handlerIn returns the name of a module's handler: the first usual name that it defines, and otherwise main.
func handlerIn(source string) string {
	var defined []string
	for _, match := range pythonFunction.FindAllStringSubmatch(source, -1) {
		defined = append(defined, match[1])
	}
	usual := intersect([]string{"main", "handler", "lambda_handler"}, defined)
	return cmp.Or(append(usual, "main")...)
}

// headOf returns the start of a file at the top of a zip, or "".
func headOf(files []unzip.File, name string) string {
	at := slices.IndexFunc(files, func(f unzip.File) bool { return f.Path == name })
	if at < 0 {
		return ""
	}
	content, err := files[at].Open()
	if err != nil {
		return ""
	}
	defer content.Close()
	head, _ := io.ReadAll(io.LimitReader(content, maxScanned))
	return string(head)
}

// entrypointFor returns the entry point for the code, where the request names none. That is the present one, unless it
// is the function main of a module that the zip lacks.
func (c *newCode) entrypointFor(present string) string {
	module, function, _ := strings.Cut(present, ".")
	if function != "main" || slices.Contains(c.modules.names, module) {
		return present
	}
	return cmp.Or(c.modules.entrypoint, present)
}
