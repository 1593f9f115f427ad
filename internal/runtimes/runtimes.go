// Package runtimes holds the built-in language servers, and the protocol that drives them.
//
// A runtime gets two descriptors. On 3 it accepts HTTP connections, every one of
// which is a call. On 4 it exchanges lines of JSON: it writes {} when it has
// started, reads one Load, and writes {} or {"error": …}. Loading has no HTTP
// route, so no request can reach it.
package runtimes

import (
	"embed"
	"fmt"
	"regexp"
)

//go:embed python/*.py python/tenon_runtime/*.py nodejs/*.js nodejs/package.json goserver/server.go
var files embed.FS

// Language names a built-in runtime.
type Language string

// The languages.
const (
	Python Language = "python"
	NodeJS Language = "nodejs"
	Go     Language = "go"
)

var fissionImage = regexp.MustCompile(`(?:^|/)fission/(python|node|go)-env(?:-[\w.-]+)?(?:[:@].*)?$`)

// ForImage returns the runtime that stands in for one of Fission's environment images.
func ForImage(image string) (Language, error) {
	match := fissionImage.FindStringSubmatch(image)
	switch {
	case match == nil:
		return "", fmt.Errorf("tenon serve cannot run the image %q; use ghcr.io/fission/python-env, ghcr.io/fission/node-env or ghcr.io/fission/go-env, which map to its built-in runtimes", image)
	case match[1] == "node":
		return NodeJS, nil
	}
	return Language(match[1]), nil
}

// FileName is the name that code gets when it is one file and no zip.
func (l Language) FileName() string {
	return map[Language]string{Python: "main.py", NodeJS: "main.js", Go: "main.go"}[l]
}

// GoBinary is the name of the program in a built Go package.
const GoBinary = "tenon-function"

// GoServer returns the source of the package that is compiled into each Go function.
func GoServer() ([]byte, error) { return files.ReadFile("goserver/server.go") }
