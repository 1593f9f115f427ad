package web

import (
	"bytes"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tenon-faas/tenon/internal/console/api"
)

const (
	// maxListedFiles is how many of a revision's files a page lists.
	maxListedFiles = 500
	// maxFileText is the size of the largest file that a page shows or compares. The editor's code always fits.
	maxFileText = 1 << 20
)

// fileList is the files of a revision, of which one may be open.
type fileList struct {
	Files []api.File
	// More counts the files that are not listed.
	More    int
	Problem error
	// Archive is the address from which the code can be downloaded.
	Archive string
	// Link is the query of a link that opens a file, without the file's path. Tab and Region say where that shows.
	Link, Tab, Region string
	Open              *fileText
}

// fileText is a file's content, or else why that is not shown.
type fileText struct{ Path, Text, Note string }

// LinkTo returns the address of this page with a file open.
func (l fileList) LinkTo(path string) string {
	return "?" + l.Link + url.QueryEscape(path) + "#" + l.Tab
}

// IsOpen reports whether a file is the open one.
func (l fileList) IsOpen(path string) bool { return l.Open != nil && l.Open.Path == path }

func filesPath(function string, revision int) string {
	return fmt.Sprintf("%s/revisions/%d/files", function, revision)
}

// readFiles lists a revision's files for the code's tab, and reads the one with the path open, if there is one.
// function is the function's path in the API.
func readFiles(v *visit, function string, revision int, open string) *fileList {
	all, err := get[api.Files](v, filesPath(function, revision))
	listed := min(len(all.Files), maxListedFiles)
	list := &fileList{
		Files: all.Files[:listed], More: len(all.Files) - listed, Problem: err,
		Archive: fmt.Sprintf("%s/api%s/archive?revision=%d&%s=%s", scriptPath, function, revision, viewParam, v.view()),
		Link:    "file=", Tab: "code", Region: "files",
	}
	at := slices.IndexFunc(all.Files, func(f api.File) bool { return f.Path == open || len(all.Files) == 1 })
	if at >= 0 {
		list.Open = new(readText(v, filesPath(function, revision), all.Files[at]))
	}
	return list
}

// readText reads one file of a list, whose path in the API is files.
func readText(v *visit, files string, file api.File) fileText {
	out := fileText{Path: file.Path}
	if file.Size > maxFileText {
		out.Note = "it is over " + size(maxFileText) + ", which is more than a page shows"
		return out
	}
	segments := strings.Split(file.Path, "/")
	for i, segment := range segments {
		segments[i] = url.PathEscape(segment)
	}
	content, err := getBytes(v, files+"/"+strings.Join(segments, "/"))
	switch {
	case err != nil:
		out.Note = err.Error()
	case !utf8.Valid(content) || bytes.IndexByte(content, 0) >= 0:
		out.Note = "it is not text"
	default:
		out.Text = strings.ReplaceAll(strings.TrimPrefix(string(content), "\uFEFF"), "\r\n", "\n")
	}
	return out
}
