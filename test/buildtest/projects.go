package buildtest

// Project is a function that answers "hello from " and its Registry, with the help of the package greeting.
type Project struct {
	// Language is as in the names of Fission's images.
	Language, Registry string
	// Manager is the program that it needs.
	Manager string
	Files   map[string]string
	// Installed is a file that only a build adds.
	Installed string
}

// Projects returns one for each language, saved as Windows saves files.
func Projects() []Project {
	const bom = "\uFEFF"
	return []Project{
		{"python", "pypi", "pip3", map[string]string{
			"app/main.py":          "import greeting\r\n\r\ndef main():\r\n    return greeting.TEXT\r\n",
			"app/requirements.txt": bom + "# tools\r\ngreeting==1.0\r\n",
		}, "greeting.py"},
		{"node", "npm", "npm", map[string]string{
			"index.js": `module.exports = async () => ({ status: 200, body: require("child_process")` +
				`.execFileSync("node_modules/.bin/greet", { encoding: "utf8" }) });`,
			"package.json": bom + `{"dependencies": {"greeting": "^1.0.0"}}` + "\r\n",
		}, "node_modules/.bin/greet"},
		{"go", "go", "go", map[string]string{
			"main.go": "package main\r\n\r\n" +
				"import (\r\n\t\"net/http\"\r\n\r\n\t\"greeting.test/greeting\"\r\n)\r\n\r\n" +
				"func Handler(w http.ResponseWriter, _ *http.Request) { w.Write([]byte(greeting.Text)) }\r\n",
			"go.mod": bom + "module function\r\n\r\ngo 1.21\r\n\r\nrequire greeting.test/greeting v1.0.0\r\n",
		}, "tenon-function"},
		{"php", "composer", "composer", map[string]string{
			"main.php": "<?php\r\n" +
				"function handler(array $context): void { $context['response']->getBody()->write(greeting()); }\r\n",
			"composer.json": bom + `{"require": {"acme/greeting": "^1.0"}}` + "\r\n",
		}, "vendor/acme/greeting/greeting.php"},
		{"ruby", "rubygems", "ruby", map[string]string{
			"main.rb": "require 'greeting'\r\n\r\ndef handler\r\n  GREETING\r\nend\r\n",
			"Gemfile": bom + "source 'https://rubygems.org'\r\ngem 'greeting'\r\n",
		}, "vendor/bundle/ruby/*/gems/greeting-1.0.0/lib/greeting.rb"},
	}
}
