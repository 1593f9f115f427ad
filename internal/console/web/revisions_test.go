package web

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tenon-faas/tenon/internal/console/api"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestAComparisonHasOnlyTheSettingsThatDiffer(t *testing.T) {
	from := api.Revision{
		Timeout: 60, Env: map[string]string{"SAME": "1", "GONE": "", "DB_URL": "plain"}, Secrets: []string{"TOKEN"},
	}
	to := api.Revision{
		Timeout: 7, Env: map[string]string{"SAME": "1", "NEW": "x"}, Secrets: []string{"TOKEN"},
		SecretEnv: map[string]string{"DB_URL": "DB_URL_STAGING"},
	}
	testenv.Equal(t, "the changes", fmt.Sprintf("%q", changedSettings(from, to)), fmt.Sprintf("%q", []changedSetting{
		{"Timeout", "60 s", "7 s"},
		{"Variable DB_URL", "“plain”", "The secret DB_URL_STAGING"},
		{"Variable GONE", "“”", ""},
		{"Variable NEW", "", "“x”"},
	}))
}

// compareTexts compares two sets of files, which are given as their texts by path.
func compareTexts(before, after map[string]string) []changedFile {
	list := func(texts map[string]string) (files []api.File) {
		for path, text := range texts {
			files = append(files, api.File{Path: path, SHA256: text})
		}
		return files
	}
	read := func(f api.File) fileText { return fileText{Path: f.Path, Text: f.SHA256} }
	changed := changedFiles(list(before), list(after))
	addDiffs(changed, read, read)
	return changed
}

func TestAComparisonHasOnlyTheFilesThatDiffer(t *testing.T) {
	var got []string
	for _, f := range compareTexts(
		map[string]string{"same": "1\n", "b": "old\n", "c": "gone\n"},
		map[string]string{"same": "1\n", "b": "new\n", "a": "fresh\n"},
	) {
		got = append(got, fmt.Sprint(f.Path, " ", f.Change, " ", f.Lines[1:]))
	}
	testenv.Equal(t, "the changes", strings.Join(got, "; "),
		"a added [{added +fresh}]; b changed [{taken -old} {added +new}]; c removed [{taken -gone}]")
}

func TestALargeComparisonSaysWhatItLeavesOut(t *testing.T) {
	many := map[string]string{}
	for i := range maxDiffFiles + 1 {
		many[fmt.Sprintf("%03d", i)] = "text\n"
	}
	long := map[string]string{"a": strings.Repeat("line\n", 2*maxDiffLines), "b": "text\n"}
	for what, after := range map[string]map[string]string{"many files": many, "many lines": long} {
		files := compareTexts(nil, after)
		last := files[len(files)-1]
		testenv.Equal(t, what+": all are named", len(files), len(after))
		testenv.Equal(t, what+": the last is left out", last.Lines == nil && strings.Contains(last.Note, "download"), true)
		testenv.Equal(t, what+": the first is bounded", len(files[0].Lines) <= maxDiffLines+1, true)
	}
}
