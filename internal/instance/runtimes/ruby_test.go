package runtimes

import (
	"maps"
	"os/exec"
	"testing"

	"github.com/tenon-faas/tenon/test/testenv"
)

const rubyHello = "def handler = 'found'"

func TestRubyEntryPoints(t *testing.T) {
	t.Parallel()
	found := has("status 200", "<found>")
	forms := []form{
		{name: "main with no entry point", code: "\uFEFFdef main\r\n  'found'\r\nend\r\n", want: found},
		{name: "main before handler", entry: "main.main", code: "def handler = 1\ndef main = 'found'", want: found},
		{name: "every file outside vendor, once", entry: "run", want: found, archive: tree{
			"a.rb": "require_relative 'lib/b'\ndef run = WORD + REST", "lib/b.rb": "WORD = 'fo'", "lib/c.rb": "REST = 'und'",
			"vendor/x.rb": "raise",
		}},
		{
			name: "only the file that is named", entry: "src/app.handler", archive: tree{"src/app.rb": rubyHello, "test.rb": "raise"},
			want: found,
		},
		{name: "only main.rb", archive: tree{"main.rb": "require 'impl'", "lib/impl.rb": rubyHello, "test.rb": "raise"}, want: found},
		{name: "any file if main.rb has none", archive: tree{"main.rb": "", "other.rb": rubyHello}, want: found},
		{name: "variables", code: "WORD = ENV['GREETING']\ndef handler = WORD.upcase", want: has("<GRÜSS>")},
		{
			name: "a wrong file", entry: "absent.run", archive: tree{"lib/x.rb": "", "z.rb": ""},
			refused: has(`"absent" is not in the archive`, "z.rb, lib/x.rb"),
		},
		{
			name: "a wrong method", archive: tree{"app.rb": "def greet; end"},
			refused: has(`no method "handler" or "main"`, "it defines: greet.", "app.rb"),
		},
		{name: "one of Ruby's methods", entry: "exit", code: rubyHello, refused: has("it defines: handler")},
		{name: "too many parameters", code: "def handler(a, b, c); end", refused: has("must take no arguments")},
		{name: "a syntax error", code: "\n\ndef handler(; 1 +* end", refused: has("SyntaxError", "main.rb:3")},
		{name: "a missing gem", code: "\nrequire 'absent'", refused: has("cannot load such file -- absent", "main.rb:2")},
		{name: "a raise that is not UTF-8", code: `raise "bad \xff"`, refused: has("RuntimeError: bad", "main.rb:1")},
	}
	for _, entry := range []string{"", "handler", "main", "main.main", "main.handler", "main.rb", "main.rb::handler", "other.handler"} {
		forms = append(forms, form{name: "the entry point " + entry, entry: entry, code: rubyHello, want: found})
	}
	checkForms(t, Ruby, forms)
}

func TestRubyMethods(t *testing.T) {
	t.Parallel()
	checkForms(t, Ruby, []form{
		{
			name: "event and context",
			want: has("Content-Type: application/json", `<["POST","/a b","1",["1","2"],"42","Zoë","{\"n\":1}","f"]>`), code: `
			def main(e, context) = [e.method, e['path'], e.dig(:query, 't'), e.query_all['t'],
				e.params[:id], e.headers['X-Name'], e.body, context.function_name]`,
		},
		{name: "the event as JSON", code: "def handler(event) = event", body: "\xff", want: has(`"method":"POST"`, "\"body\":\"\uFFFD\"")},
		{name: "a context named event", code: "def handler(event) = event.request.request_method", want: has("<POST>")},
		{
			name: "keywords", code: `def handler(event:, context:) = { statusCode: 201, body: event.raw_body + "\xff".b }`,
			want: has("status 201", "<{\"n\":1}\xff>"),
		},
		{name: "an optional parameter", code: "def handler(name = 'world') = name", want: has("<world>")},
		{
			name: "a response as a Hash",
			code: "def handler = { status: 201, headers: { 'X-A': 'é', 'Content-Length' => 99 }, body: { k: 1 } }",
			want: has("status 201", "X-A: é", `<{"k":1}>`),
		},
		{name: "data with a status", code: "def handler = { status: 'ok' }", want: has("status 200", `<{"status":"ok"}>`)},
		{
			name: "a triple", code: `def handler = [202, { 'Set-Cookie' => "a=1\nb=2", 'x-a' => %w[b c] }, ['é', "\xff".b]]`,
			want: has("status 202", "Set-Cookie: a=1\r\nSet-Cookie: b=2", "X-A: b\r\nX-A: c", "<é\xff>"),
		},
		{name: "nothing", code: "def handler; end", want: has("status 204")},
		{name: "an Enumerator", code: "def handler = ['a', '', 1].each", want: has("<a1>")},
		{name: "a file", archive: tree{"main.rb": "def handler = File.open('data')", "data": "\x00\xff"}, want: has("<\x00\xff>")},
		{name: "output", code: "def handler(c) = (c.logger.info('called'); print 'printed'; '')", logged: has("INFO: called\nprinted")},
		{
			name: "a raise", code: "\ndef handler = raise(Exception, 'oh')", want: has("status 500", "<Internal server error>"),
			logged: has("Exception: oh", "main.rb:2"),
		},
		{name: "endless recursion", code: "def handler = handler", want: has("status 500"), logged: has("SystemStackError")},
		{
			name: "a line break in a header", code: `def handler = [200, { 'A' => "b\r\nC: d" }, []]`, want: has("status 500"),
			logged: has("line break"),
		},
		{
			name: "a raise in a stream", code: "def handler = Enumerator.new { |out| out << 'a'; raise 'late' }",
			want: has("unexpected EOF"), logged: has("late"),
		},
	})
}

// checkRack runs Fission's form beside the files of vendor.
func checkRack(t *testing.T, vendor tree, preamble string) {
	t.Helper()
	forms := []form{
		{
			name: "the request",
			want: has(`<["POST",true,"/a%20b",{"t":"2","u":{"v":["é"]},"id":"42"},"Zoë","{\"n\":1}","application/json","x ` +
				`y","http://localhost:8888/a%20b?t=1&t=2&u[v][]=%C3%A9","42"]>`),
			code: `
			def handler(context)
				r = context.request
				JSON.generate([r.request_method, r.post?, r.path, r.params, r.headers['X-Name'], r.body.read,
					r.media_type, r.cookies['b'], r.url, context.env['HTTP_X_FISSION_PARAMS_ID']])
			end`,
		},
		{
			name: "a form", contentType: "application/x-www-form-urlencoded", body: "a[][x]=1&a[][y]=2&a[][x]=3&b=x+y&c&&d[e][f]=",
			code: "def handler(c) = c.request.POST",
			want: has(`<{"a":[{"x":"1","y":"2"},{"x":"3"}],"b":"x y","c":null,"d":{"e":{"f":""}}}>`),
		},
		{
			name: "an upload", contentType: multipartType, body: multipartBody,
			want: has(`<[["one",""],"é.png","image/png","ff0d0a0d0a00"]>`), code: `
			def handler(c)
				file = c.request.params['photo']
				[c.request.params['tags'], file[:filename], file[:type], file[:tempfile].read.unpack1('H*')]
			end`,
		},
		{
			name: "a response",
			want: has("status 201", "Content-Type: text/csv", "Set-Cookie: a=x+y; path=/; HttpOnly", "Set-Cookie: b=2", "<a&lt;>"), code: `
			require 'rack'
			def handler
				response = Rack::Response.new(['a'], 201, { 'content-type' => 'text/plain' })
				response['Content-Type'] = 'text/csv'
				response.set_cookie('a', value: 'x y', path: '/', httponly: true)
				response.set_cookie('b', '2')
				response.write(Rack::Utils.escape_html('<'))
				response.finish
			end`,
		},
		{
			name: "a redirect", code: "def handler = Rack::Response.new.tap { _1.redirect('/there') }",
			want: has("status 302", "Location: /there"),
		},
	}
	for i := range forms {
		forms[i].archive = tree{"main.rb": preamble + "\n" + forms[i].code}
		maps.Copy(forms[i].archive, vendor)
	}
	checkForms(t, Ruby, forms)
}

func TestRubyWithoutRack(t *testing.T) {
	checkRack(t, nil, "raise 'the real Rack' if defined?(Rack::Builder)")
}

// The real Rack gives the same answers as its stand-in.
func TestRubyWithRack(t *testing.T) {
	dir, err := exec.Command(testenv.Program(t, "ruby"), "-e", "print Gem::Specification.find_by_name('rack').gem_dir").Output()
	if err != nil {
		testenv.Missing(t, "the gem rack")
	}
	checkRack(t, installed(t, "the gem rack", string(dir)+"/lib", "vendor/bundle/ruby/2.7.0/gems/rack-2.2.0/lib"), "Rack::Builder")
}

func TestRubyBundleLayout(t *testing.T) {
	t.Parallel()
	const home = "vendor/bundle/ruby/2.7.0/"
	checkForms(t, Ruby, []form{{name: "every kind of gem", entry: "main.handler", want: has("<plain odd native git path>"), archive: tree{
		"main.rb": "%w[plain odd native git path].each { require _1 }\n" +
			"def handler = $loaded.join(' ')",
		home + "gems/plain-1/lib/plain.rb":                        "$loaded = ['plain']",
		home + "gems/odd-1/src/odd/odd.rb":                        "$loaded << 'odd'",
		home + "specifications/odd-1.gemspec":                     "# -*- encoding: utf-8 -*-\n# stub: odd 1 ruby lib\x00src/odd\n",
		home + "extensions/x86_64-linux/2.7.0/native-1/native.rb": "$loaded << 'native'",
		home + "bundler/gems/git-abc123/lib/git.rb":               "$loaded << 'git'",
		"gems/path/lib/path.rb":                                   "$loaded << 'path'",
		"Gemfile.lock":                                            "PATH\r\n  remote: gems/path\r\n  specs:\r\n",
	}}})
}

func TestRubyLoadsWhatBundlerInstalled(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "bundle")
	dir := t.TempDir()
	install := exec.Command("sh", "-ec", `
		mkdir -p gem/src app/vendor/cache
		echo 'WORD = "bundled"' >gem/src/word.rb
		echo 'Gem::Specification.new("word", "1.0") { |s| s.summary = s.author = "x"
			s.files = ["src/word.rb"]; s.require_path = "src" }' >gem/word.gemspec
		(cd gem && gem build word.gemspec -o ../app/vendor/cache/word-1.0.gem)
		cd app
		printf 'source "https://gems.invalid"\ngem "word"\n' >Gemfile
		BUNDLE_PATH=vendor/bundle HOME=$PWD/.. bundle install --local --standalone`)
	install.Dir = dir
	if out, err := install.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	var forms []form
	for name, preamble := range map[string]string{
		"require":    "require 'word'",
		"standalone": "require_relative 'vendor/bundle/bundler/setup'\nrequire 'word'",
		"Bundler":    "require 'bundler/setup'\nBundler.require",
	} {
		archive := installed(t, "the bundle", dir+"/app", ".")
		archive["main.rb"] = preamble + "\ndef handler = { word: WORD }"
		forms = append(forms, form{name: name, entry: "handler", archive: archive, want: has(`<{"word":"bundled"}>`)})
	}
	checkForms(t, Ruby, forms)
}
