package runtimes

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tenon-faas/tenon/test/testenv"
)

// compiledApp is a package in which the file lib has the word "source". Its handler answers with that word, with the
// file's name and with a place in a stack trace. Its file unused leaves a file behind if it is ever run.
type compiledApp struct {
	language Language
	lib      string
	files    tree
	want     []string
}

func compiledApps() []compiledApp {
	return []compiledApp{{
		language: Python, lib: "pkg/lib.py", want: has("/code/pkg/lib.py", `/code/pkg/lib.py", line 4, in where`),
		files: tree{
			"main.py":         "def main():\n    from pkg import lib\n    return lib.where()\n",
			"pkg/__init__.py": "",
			"pkg/lib.py": "import traceback\n\ndef where():\n" +
				"    return f'word=source {__file__} ' + traceback.format_stack()[-1]\n",
			"unused.py": "open('ran', 'w')",
			"broken.py": "def (",
		},
	}, {
		language: NodeJS, lib: "node_modules/lib/index.js",
		want: has("/code/node_modules/lib/index.js true", "/code/node_modules/lib/index.js:2:", "imported evaluated"),
		files: tree{
			"main.js": `module.exports = async () => ({ status: 200,
				body: [require("lib")(), await require("./imports.js"), await require("./evals.js")].join(" ") });`,
			"node_modules/lib/index.js": "// import('types') and eval in a comment change nothing.\n" +
				`const [, here, loader] = new Error().stack.split("\n"), word = "word=source";
				module.exports = () => [word, __filename, require.resolve("lib") in require.cache, here, loader].join(" ");`,
			"imports.js": `module.exports = import("./esm.mjs").then((m) => m.a);`,
			"evals.js":   `module.exports = eval("imp" + "ort('./esm.mjs')").then((m) => m.b);`,
			"esm.mjs":    `export const a = "imported", b = "evaluated";`,
			"unused.js":  `require("fs").writeFileSync("ran", "");`,
			"broken.js":  "function (",
		},
	}, {
		language: PHP, lib: "src/lib.php", want: has("/code/src/lib.php 3", "X-From: lib"),
		files: tree{
			"main.php": "<?php function handler() { require_once __DIR__ . '/src/lib.php'; return where(); }",
			"src/lib.php": "<?php\nfunction where() { header('X-From: lib');\n" +
				"return 'word=source ' . __FILE__ . ' ' . (new Exception())->getLine(); }",
			"unused.php": "<?php touch('ran'); function where() {}",
			"broken.php": "<?php function (",
			"fatal.php":  "<?php class A { function f() {} function f() {} }",
		},
	}}
}

// compile writes the app to a new directory code, and returns that and its compiled form.
func (a compiledApp) compile(t *testing.T, bytes int64) (code, cache string) {
	t.Helper()
	program := testenv.Program(t, probeFor(a.language).program)
	dir, err := filepath.EvalSymlinks(t.TempDir())
	testenv.Must(t, err)
	code, cache = filepath.Join(dir, "code"), t.TempDir()
	for name, content := range a.files {
		testenv.Must(t, os.MkdirAll(filepath.Dir(filepath.Join(code, name)), 0o755))
		testenv.Must(t, os.WriteFile(filepath.Join(code, name), []byte(content), 0o644))
	}
	argv := Compiler{language: a.language, executable: program}.Argv(Compilation{
		Runtime: filepath.Join(runtimesDir, string(a.language)), Code: code, CPU: time.Minute, Bytes: bytes,
	})
	cmd := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	cmd.Dir = cache
	if printed, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, printed)
	}
	return code, cache
}

// answer starts a runtime with a cache, and checks that it answers with a word, and prints nothing.
func (a compiledApp) answer(t *testing.T, code, cache, word string) string {
	t.Helper()
	p := newProcess(t)
	argv := Stock(a.language).Argv(filepath.Join(runtimesDir, string(a.language)))
	if a.language == PHP {
		testenv.Must(t, os.Mkdir(filepath.Join(p.dir, "tmp"), 0o700))
		argv = append(append([]string{"env", "TENON_ROOT=" + p.dir, argv[0]}, phpReadCompiled()...), argv[1:]...)
	}
	control := p.run(argv)
	defer control.Close()
	testenv.Must(t, control.Started(t.Context()))
	testenv.Must(t, control.Load(t.Context(), Load{Path: code, Cache: cache}))
	got := p.get("/")
	contains(t, got, append(has("status 200", "word="+word), a.want...)...)
	testenv.Equal(t, "the output", p.printed(), "")
	return got
}

// rewriteFiles changes each regular file below dir.
func rewriteFiles(t *testing.T, dir string, change func([]byte) []byte) {
	t.Helper()
	testenv.Must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		testenv.Must(t, err)
		return os.WriteFile(path, change(data), 0o644)
	}))
}

func replacing(old, with string) func([]byte) []byte {
	return func(data []byte) []byte { return []byte(strings.ReplaceAll(string(data), old, with)) }
}

// disguise changes lib's source in a way that the runtime's check for outdated code misses. The old word then comes back
// only if the cache is used. Node.js checks the whole text, so there lib itself reports who has loaded it.
func (a compiledApp) disguise(t *testing.T, code string) (proof string) {
	t.Helper()
	if a.language == NodeJS {
		return "compiled.js"
	}
	lib := filepath.Join(code, a.lib)
	before, err := os.Stat(lib)
	testenv.Must(t, err)
	rewriteFiles(t, lib, replacing("word=source", "word=edited"))
	testenv.Must(t, os.Chtimes(lib, before.ModTime(), before.ModTime()))
	return "word=source"
}

func TestCompiledCode(t *testing.T) {
	for _, app := range compiledApps() {
		run := func(name string, bytes int64, test func(t *testing.T, code, cache string)) {
			t.Run(string(app.language)+" "+name, func(t *testing.T) {
				t.Parallel()
				code, cache := app.compile(t, bytes)
				test(t, code, cache)
			})
		}
		run("is made without running it, and used", 1<<20, func(t *testing.T, code, cache string) {
			for _, dir := range []string{code, cache} {
				if _, err := os.Stat(filepath.Join(dir, "ran")); err == nil {
					t.Error("the compiler has run the code")
				}
			}
			proof := app.disguise(t, code)
			contains(t, app.answer(t, code, cache, "source"), proof)
		})
		run("gives way to changed source", 1<<20, func(t *testing.T, code, cache string) {
			lib := filepath.Join(code, app.lib)
			rewriteFiles(t, lib, replacing("word=source", "word=edited"))
			testenv.Must(t, os.Chtimes(lib, time.Time{}, time.Now().Add(-time.Hour)))
			app.answer(t, code, cache, "edited")
		})
		run("is ignored if it is damaged", 1<<20, func(t *testing.T, code, cache string) {
			rewriteFiles(t, cache, replacing("word=source", "word=broken"))
			app.answer(t, code, cache, "source")
			rewriteFiles(t, cache, func(data []byte) []byte { return data[:len(data)/2] })
			app.answer(t, code, cache, "source")
			app.answer(t, code, filepath.Join(cache, "missing"), "source")
		})
		run("is partial past its limit", 0, func(t *testing.T, code, cache string) {
			rewriteFiles(t, cache, func(data []byte) []byte {
				if strings.Contains(string(data), "word=source") {
					t.Error("the compiler went on past its limit")
				}
				return data
			})
			app.answer(t, code, cache, "source")
		})
	}
}

func TestPythonBytecodeOfABuildIsNotMadeAgain(t *testing.T) {
	dir := t.TempDir()
	for name, word := range map[string]string{"built.py": "word=built", "edited.py": "word=old"} {
		testenv.Must(t, os.WriteFile(filepath.Join(dir, name), []byte("'"+word+"'"), 0o644))
	}
	output(t, testenv.Program(t, "python3"), "-I", "-m", "compileall", "--invalidation-mode", "checked-hash", dir)
	files := installed(t, "bytecode", dir, "")
	files["/edited.py"] = "'word=edited'"
	_, cache := compiledApp{language: Python, files: files}.compile(t, 1<<20)
	for _, bytecode := range installed(t, "bytecode", cache, "") {
		testenv.Equal(t, "whether the built module is in the cache", strings.Contains(bytecode, "word=built"), false)
		contains(t, bytecode, "word=edited")
	}
}

func TestOnlyMuchSourceIsWorthCompiling(t *testing.T) {
	dir := t.TempDir()
	for name, size := range map[string]int{"a.py": 9 << 10, "b.py": 9 << 10, "a.js": 9 << 10, "a.rb": 1 << 20, "model.bin": 1 << 20} {
		testenv.Must(t, os.WriteFile(filepath.Join(dir, name), make([]byte, size), 0o644))
	}
	for _, language := range Languages() {
		testenv.Equal(t, string(language), language.WorthCompiling(dir), language == Python)
	}
}
