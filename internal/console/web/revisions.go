package web

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"golang.org/x/sync/errgroup"

	"github.com/tenon-faas/tenon/internal/console/api"
)

// The limits of one comparison. Files past them are only named.
const (
	maxDiffLines = 5000
	maxDiffFiles = 20
	maxDiffBytes = 2 * maxFileText
)

// setting is one setting of a revision, in words.
type setting struct{ Name, Value string }

// settingsOf returns a revision's settings, and then its variables by name.
func settingsOf(r api.Revision) []setting {
	all := []setting{
		{"Entry point", cmp.Or(r.Entrypoint, "The usual one")},
		{"Timeout", fmt.Sprint(r.Timeout, " s")},
		{"Memory", cmp.Or(r.Memory, "The plan’s default")},
	}
	variables := map[string]string{}
	for name, value := range r.Env {
		variables[name] = "“" + value + "”"
	}
	for _, name := range r.Secrets {
		variables[name] = "The secret " + name
	}
	for name, secret := range r.SecretEnv {
		variables[name] = "The secret " + secret
	}
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		all = append(all, setting{"Variable " + name, variables[name]})
	}
	return all
}

// shownRevision is one revision with all that it holds.
type shownRevision struct {
	api.Revision
	Settings []setting
	Files    *fileList
}

func showRevision(v *visit, function string, r api.Revision, open string) *shownRevision {
	files := readFiles(v, function, r.Revision, open)
	files.Link = fmt.Sprintf("revision=%d&path=", r.Revision)
	files.Tab = "revisions"
	files.Region = "revision-shown"
	return &shownRevision{Revision: r, Settings: settingsOf(r), Files: files}
}

// comparison is what differs between two revisions.
type comparison struct {
	From, To int
	Settings []changedSetting
	Files    []changedFile
	// More counts the changed files that are not listed.
	More int
	// Problem is why the files could not be compared.
	Problem error
}

// changedSetting has a blank Before or After where that revision lacks the setting.
type changedSetting struct{ Name, Before, After string }

// changedFile has either the Lines of its diff, or a Note that says why not.
type changedFile struct {
	Path, Change, Note string
	Lines              []diffLine
	// before or after is nil where that revision lacks the file.
	before, after *api.File
}

type diffLine struct{ Class, Text string }

func compare(v *visit, function string, from, to api.Revision) *comparison {
	c := &comparison{From: from.Revision, To: to.Revision, Settings: changedSettings(from, to)}
	beforePath := filesPath(function, from.Revision)
	afterPath := filesPath(function, to.Revision)
	var before, after api.Files
	var reads errgroup.Group
	load(&reads, v, &before, beforePath)
	load(&reads, v, &after, afterPath)
	c.Problem = reads.Wait()
	if c.Problem != nil {
		return c
	}
	changed := changedFiles(before.Files, after.Files)
	c.Files = changed[:min(len(changed), maxListedFiles)]
	c.More = len(changed) - len(c.Files)
	addDiffs(c.Files,
		func(f api.File) fileText { return readText(v, beforePath, f) },
		func(f api.File) fileText { return readText(v, afterPath, f) })
	return c
}

func changedSettings(from, to api.Revision) (changed []changedSetting) {
	after := settingsOf(to)
	for _, old := range settingsOf(from) {
		change := changedSetting{Name: old.Name, Before: old.Value}
		at := slices.IndexFunc(after, func(s setting) bool { return s.Name == old.Name })
		if at >= 0 {
			change.After = after[at].Value
			after = slices.Delete(after, at, at+1)
		}
		if change.Before != change.After {
			changed = append(changed, change)
		}
	}
	for _, added := range after {
		changed = append(changed, changedSetting{Name: added.Name, After: added.Value})
	}
	return changed
}

// changedFiles returns the files that differ, by path.
func changedFiles(before, after []api.File) (changed []changedFile) {
	left := map[string]*api.File{}
	for _, f := range before {
		left[f.Path] = &f
	}
	for _, f := range after {
		old := left[f.Path]
		delete(left, f.Path)
		if old == nil {
			changed = append(changed, changedFile{Path: f.Path, Change: "added", after: &f})
		} else if old.SHA256 != f.SHA256 {
			changed = append(changed, changedFile{Path: f.Path, Change: "changed", before: old, after: &f})
		}
	}
	for path, old := range left {
		changed = append(changed, changedFile{Path: path, Change: "removed", before: old})
	}
	slices.SortFunc(changed, func(a, b changedFile) int { return strings.Compare(a.Path, b.Path) })
	return changed
}

// addDiffs reads both sides of each file and compares them, as far as the limits of a comparison allow.
func addDiffs(files []changedFile, readBefore, readAfter func(api.File) fileText) {
	var compared, bytes, lines int
	for i := range files {
		f := &files[i]
		if compared == maxDiffFiles || bytes >= maxDiffBytes || lines >= maxDiffLines {
			f.Note = "there is more than a page compares; download both revisions"
			continue
		}
		var before, after fileText
		if f.before != nil {
			before = readBefore(*f.before)
		}
		if f.after != nil {
			after = readAfter(*f.after)
		}
		compared++
		bytes += len(before.Text) + len(after.Text)
		f.Note = cmp.Or(before.Note, after.Note)
		if f.Note != "" {
			continue
		}
		f.Lines = diff(before.Text, after.Text, maxDiffLines-lines)
		lines += len(f.Lines)
		if len(f.Lines) == 0 && f.Change == "changed" {
			f.Note = "only its line endings or its byte order mark differ"
		}
	}
}

// diff returns up to limit lines of a unified diff.
func diff(before, after string, limit int) (lines []diffLine) {
	unified := udiff.Unified("", "", before, after)
	classes := map[byte]string{'+': "added", '-': "taken", '@': "hunk", '\\': "hunk"}
	for line := range strings.Lines(unified[max(strings.Index(unified, "@@"), 0):]) {
		if len(lines) == limit {
			return append(lines, diffLine{"hunk", "… and more"})
		}
		lines = append(lines, diffLine{classes[line[0]], strings.TrimSuffix(line, "\n")})
	}
	return lines
}
