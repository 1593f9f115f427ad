package runtimes

import (
	"net/url"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// maxFileName is the longest name of a file that Locate returns.
const maxFileName = 512

// Place is a line of a function's code. File is relative to the code's root, and Line is 0 if it is not known.
type Place struct {
	File string
	Line int
}

var (
	// afterRoot matches the rest of a file's path, and its line in the form of any of the languages.
	afterRoot = regexp.MustCompile(`^(/[^\n\r:"']*?\.\w+|\.js)?` +
		`(?:(?::|", line | on line |\()(\d{1,9})\b|(?m:$))`)
	// goFrame matches a frame of package main in a Go trace, and the directory in which that was built.
	goFrame = regexp.MustCompile(`(?m)^main\..*\n\t(/.*)/[^/\n]+\.go:\d+`)
	// fissionForms tell which language has written a trace.
	fissionForms = []struct {
		sign     string
		language Language
	}{{`", line `, Python}, {" on line ", PHP}, {":in ", Ruby}, {"    at ", NodeJS}}
)

// Locate returns the place at which a load has failed, or the zero Place. report is the runtime's error or its last
// output, and root is the code's directory, as the runtime saw it. Fission's images have code that is one file at root
// itself, and Locate gives that file the name that it has in a built-in runtime.
func Locate(report, root string) Place {
	if frame := goFrame.FindStringSubmatch(report); frame != nil {
		root = frame[1]
	}
	places := placesIn(report, root)
	if strings.Contains(report, `File "`+root) { // a traceback of Python ends with the innermost frame
		slices.Reverse(places)
	}
	for _, wanted := range []func(Place) bool{
		func(p Place) bool { return p.Line > 0 && !isDependency(p.File) },
		func(p Place) bool { return p.Line > 0 },
		func(Place) bool { return true },
	} {
		if at := slices.IndexFunc(places, wanted); at >= 0 {
			return places[at]
		}
	}
	return Place{}
}

// placesIn returns the places below root that a report names, in its order.
func placesIn(report, root string) (places []Place) {
	if root == "" {
		return nil
	}
	single := singleFileName(report)
	parts := strings.Split(report, root)
	for i, rest := range parts[1:] {
		match := afterRoot.FindStringSubmatch(rest)
		if match == nil || strings.HasSuffix(parts[i], "previously declared in ") {
			continue
		}
		file, inside := strings.CutPrefix(match[1], "/")
		if !inside {
			file = single
		} else if plain, err := url.PathUnescape(file); err == nil && strings.HasSuffix(parts[i], "file://") {
			file = plain
		}
		line, _ := strconv.Atoi(match[2])
		if filepath.IsLocal(file) && len(file) <= maxFileName {
			places = append(places, Place{strings.ToValidUTF8(path.Clean(file), "?"), line})
		}
	}
	return places
}

// singleFileName returns the name for code that is one file, going by the form of a report. It may be blank.
func singleFileName(report string) string {
	for _, form := range fissionForms {
		if strings.Contains(report, form.sign) {
			return form.language.FileName()
		}
	}
	return ""
}

func isDependency(file string) bool {
	return slices.ContainsFunc(strings.Split(path.Dir(file), "/"), func(dir string) bool {
		return dir == "node_modules" || dir == "vendor" || dir == "site-packages"
	})
}
