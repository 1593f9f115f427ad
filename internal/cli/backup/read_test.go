package backup

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"

	"github.com/tenon-faas/tenon/internal/store/blobs"
	"github.com/tenon-faas/tenon/test/testenv"
)

const (
	sampleID   = "abcdefghijklmnopqrstuvwxyz"
	sampleCode = "the code\r\n"
	acme       = "{apiVersion: v1, kind: Namespace, metadata: {name: acme}}"
	secret     = "{apiVersion: v1, kind: Secret, metadata: {namespace: acme, name: db}, data: {password: aHVudGVyMg==}}"
	settings   = `{apiVersion: v1, kind: ConfigMap, metadata: {namespace: acme, name: app}, data: {text: "Grüße\r\n"}}`
)

func objectOf(t testing.TB, text string) *object {
	t.Helper()
	obj := &object{}
	testenv.Must(t, yaml.Unmarshal([]byte(text), obj))
	return obj
}

// exportOf returns an export of one tenant, with the given objects and one archive.
func exportOf(t testing.TB, tenant, id string, texts ...string) []byte {
	t.Helper()
	var objects []*object
	for _, text := range texts {
		objects = append(objects, objectOf(t, text))
	}
	var data bytes.Buffer
	w := newWriter(&data)
	e := tenantEntry{Name: tenant, Archives: map[string]string{id: fmt.Sprintf("%x", sha256.Sum256([]byte(sampleCode)))}}
	testenv.Must(t, w.add(e, objects, func(string) (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(sampleCode)), nil }))
	testenv.Must(t, w.close())
	return data.Bytes()
}

func sample(t testing.TB) []byte { return exportOf(t, "acme", sampleID, acme, secret, settings) }

// contents returns all that an import would take from a file.
func contents(data []byte) (string, error) {
	f, err := readFile(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return "", err
	}
	var all strings.Builder
	for _, e := range f.Tenants {
		fmt.Fprintln(&all, e.Name, e.Served)
		if err := f.eachObject(e, func(obj *object) error { _, err := fmt.Fprintln(&all, obj.Object); return err }); err != nil {
			return "", fmt.Errorf("after the check: %w", err)
		}
		for _, id := range slices.Sorted(maps.Keys(e.Archives)) {
			code, err := f.open(archivePath(id))
			if err == nil {
				_, err = io.Copy(&all, code)
			}
			if err != nil {
				return "", fmt.Errorf("after the check: %w", err)
			}
		}
	}
	return all.String(), nil
}

// rezipped unpacks the sample, lets change have its files, and zips them again.
func rezipped(t testing.TB, change func(files map[string]string)) []byte {
	t.Helper()
	data, files := sample(t), map[string]string{}
	zipped, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	testenv.Must(t, err)
	for _, z := range zipped.File {
		r, err := z.Open()
		testenv.Must(t, err)
		content, err := io.ReadAll(r)
		testenv.Must(t, err)
		files[z.Name] = string(content)
	}
	change(files)
	return testenv.Zip(t, files)
}

func renamed(rename func(string) string) func(map[string]string) {
	return func(files map[string]string) {
		for name, content := range maps.Clone(files) {
			delete(files, name)
			files[rename(name)] = content
		}
	}
}

func resaved(save func(string) string) func(map[string]string) {
	return func(files map[string]string) {
		files[manifestName], files[tenantPath("acme")] = save(files[manifestName]), save(files[tenantPath("acme")])
	}
}

func edited(path, old, text string) func(map[string]string) {
	return func(files map[string]string) { files[path] = strings.Replace(files[path], old, text, 1) }
}

func TestAnExportThatWasSavedAgainIsTheSame(t *testing.T) {
	want, err := contents(sample(t))
	testenv.Must(t, err)
	if !strings.Contains(want, "Grüße\r\n") || !strings.Contains(want, sampleCode) {
		t.Fatalf("the sample holds %q", want)
	}
	for name, change := range map[string]func(map[string]string){
		"in a folder, by macOS": func(files map[string]string) {
			renamed(func(name string) string { return "backup/" + name })(files)
			files["__MACOSX/backup/._"+manifestName], files["backup/.DS_Store"], files["backup/tenants/"] = "x", "x", ""
		},
		"with backslashes": renamed(func(name string) string { return `backup\` + strings.ReplaceAll(name, "/", `\`) }),
		"below ./":         renamed(func(name string) string { return "./" + name }),
		"with CRLF, a BOM": resaved(func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") + "\r\n" }),
		"with no last end": resaved(strings.TrimSpace),
		"in UTF-16": resaved(func(text string) string {
			wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
			return wide
		}),
	} {
		if got, err := contents(rezipped(t, change)); err != nil || got != want {
			t.Errorf("%s: %q, %v", name, got, err)
		}
	}
}

func TestBadFilesAreRefusedWithTheCause(t *testing.T) {
	othersCopy, _ := blobs.InheritedID("other", "http://storagesvc.fission/v1/archive?id=0a1b2c3d-0000-4000-8000-000000000000")
	with := func(text string) []byte { return exportOf(t, "acme", sampleID, acme, text) }
	for name, tt := range map[string]struct {
		data []byte
		want string
	}{
		"empty":            {nil, "empty"},
		"YAML":             {[]byte("apiVersion: v1\n"), "no export"},
		"a function's zip": {testenv.Zip(t, map[string]string{"index.js": ""}), "holds 0 files"},
		"cut short":        {sample(t)[:300], "cut short"},
		"through a shell":  {[]byte("\xff\xfeP\x00K\x00"), "saved as text"},
		"of a later Tenon": {
			rezipped(t, func(f map[string]string) { f[manifestName] = `{"tenants": 1, "format": 4}` }), "format version 4",
		},
		"with no version":   {rezipped(t, edited(manifestName, `"format": 3,`, "")), "no format version"},
		"an edited object":  {rezipped(t, edited(tenantPath("acme"), "aHVudGVyMg", "aHVudGVyMw")), "acme.jsonl: it does not match"},
		"a broken line":     {rezipped(t, edited(tenantPath("acme"), `"Secret"`, `"Secret`)), "line 2 is no object"},
		"an endless line":   {rezipped(t, edited(tenantPath("acme"), "db", strings.Repeat("x", maxLine))), "too long"},
		"an edited archive": {rezipped(t, edited(archivePath(sampleID), "\r", "")), sampleID + ": it does not match"},
		"a lost archive":    {rezipped(t, func(f map[string]string) { delete(f, archivePath(sampleID)) }), "missing"},
		"a dropped tenant":  {rezipped(t, func(f map[string]string) { f[tenantPath("other")] = "" }), "does not list tenants/other.jsonl"},
		"a dropped archive": {rezipped(t, edited(manifestName, `"archives"`, `"others"`)), "does not list archives/"},
		"another kind": {
			with("{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {namespace: acme, name: x}}"),
			"nothing that an export holds",
		},
		"an account token": {
			with("{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token, metadata: {namespace: acme, name: x}}"),
			"nothing that an export holds",
		},
		"another's object":  {with(strings.Replace(secret, "acme", "other", 1)), "another namespace"},
		"an object twice":   {exportOf(t, "acme", sampleID, acme, secret, secret), "no name of its own"},
		"no Namespace":      {exportOf(t, "acme", sampleID, secret), "does not start"},
		"a system's":        {exportOf(t, "kube-system", sampleID, acme), "cannot be a tenant"},
		"another's archive": {exportOf(t, "acme", othersCopy, acme), "no id of an archive of acme"},
	} {
		if _, err := contents(tt.data); err == nil || !strings.Contains(err.Error(), tt.want) || strings.Contains(err.Error(), "aHVudGVy") {
			t.Errorf("%s: %v, want %q", name, err, tt.want)
		}
	}
}

func TestNoCutOrFlippedByteIsMisread(t *testing.T) {
	data := sample(t)
	want, err := contents(data)
	testenv.Must(t, err)
	for at := range data {
		if _, err := contents(data[:at]); err == nil {
			t.Errorf("the first %d of %d bytes pass for an export", at, len(data))
		}
		flipped := bytes.Clone(data)
		flipped[at] ^= 0x10
		if got, err := contents(flipped); err == nil && got != want || err != nil && strings.HasPrefix(err.Error(), "after the check") {
			t.Errorf("with byte %d changed, it holds %q, %v", at, got, err)
		}
	}
}

func TestAnExportOfTheFirstFormatIsRead(t *testing.T) {
	data := rezipped(t, edited(manifestName, `"format": 3,`, `"format": 1,`))
	f, err := readFile(bytes.NewReader(data), int64(len(data)))
	testenv.Must(t, err)
	if f.Format != 1 || len(f.Tenants) != 1 || f.Records != nil {
		t.Errorf("read %+v", f.manifest)
	}
}

// FuzzRead changes the zip, and the texts inside one that is sound.
func FuzzRead(f *testing.F) {
	rezipped(f, func(files map[string]string) { f.Add(sample(f), files[manifestName], files[tenantPath("acme")]) })
	f.Fuzz(func(t *testing.T, data []byte, manifest, objects string) {
		sound := testenv.Zip(t, map[string]string{manifestName: manifest, tenantPath("acme"): objects, archivePath(sampleID): sampleCode})
		for _, data := range [][]byte{data, sound} {
			if _, err := contents(data); err != nil && strings.HasPrefix(err.Error(), "after the check") {
				t.Error(err)
			}
		}
	})
}

func TestAnExportThatFailsLeavesTheEarlierOne(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "backup.zip")
	write := func(overwrite bool, text string, failure error) error {
		return writeAtomically(path, overwrite, func(to io.Writer) error {
			_, err := io.WriteString(to, text)
			return errors.Join(err, failure)
		})
	}
	testenv.Must(t, write(false, "first", nil))
	if write(false, "second", nil) == nil || write(true, strings.Repeat("x", 3<<20), io.ErrUnexpectedEOF) == nil {
		t.Error("a write passed that should not have")
	}
	left, _ := os.ReadDir(dir)
	if got, _ := os.ReadFile(path); string(got) != "first" || len(left) != 1 {
		t.Errorf("the file holds %.20q, among %v", got, left)
	}
	testenv.Must(t, errors.Join(os.Chmod(path, 0o644), write(true, "third", nil)))
	if info, _ := os.Stat(path); info.Mode() != 0o600 || info.Size() != 5 {
		t.Errorf("the file has the mode %v and %d bytes", info.Mode(), info.Size())
	}
}

func TestWhatTenonWritesIsNoDifference(t *testing.T) {
	const head = "{apiVersion: fission.io/v1, metadata: {name: f}, "
	pending := head + "kind: Package, spec: {source: {url: s}}}"
	built := head + "kind: Package, spec: {source: {url: s}, deployment: {url: d}}, status: {buildstatus: succeeded}}"
	pinned := head + "kind: Function, spec: {package: {packageref: {name: p, resourceversion: '1'}}}}"
	for _, tt := range []struct {
		have, want string
		same       bool
	}{
		{built, pending, true},
		{strings.Replace(built, "url: d", "url: e", 1), built, false},
		{strings.Replace(built, "url: s", "url: t", 1), pending, false},
		{strings.Replace(pinned, "'1'", "'2'", 1), pinned, true},
		{strings.Replace(pinned, "name: f", "name: f, uid: u, finalizers: [x]", 1), pinned, true},
		{strings.Replace(pinned, "name: f", "name: f, labels: {a: b}", 1), pinned, false},
	} {
		if got := equivalent(objectOf(t, tt.have), objectOf(t, tt.want)); got != tt.same {
			t.Errorf("%s is the same as %s: %t", tt.have, tt.want, got)
		}
	}
}
