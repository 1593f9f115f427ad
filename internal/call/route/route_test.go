package route

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tenon-faas/tenon/internal/call/versions"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestMain(m *testing.M) {
	testenv.SeedProperties()
	m.Run()
}

// parse reads a pattern, which is a prefix if it ends in "…".
func parse(t interface{ Fatal(...any) }, text string) *Pattern {
	text, prefix := strings.CutSuffix(text, "…")
	p, err := Parse(text, prefix)
	if err != nil {
		t.Fatal(text, ": ", err)
	}
	return p
}

func TestPatterns(t *testing.T) {
	for _, tt := range []struct{ pattern, path, want string }{
		{"/a", "/a", "rest="},
		{"a", "/a", "rest="},
		{"/a", "/a/", "no"},
		{"/a.b", "/axb", "no"},
		{"/a…", "/a/b", "rest=/b"},
		{"/a…", "/ab", "no"},
		{"/a/…", "/a", "no"},
		{"/a/…", "/a/", "rest=/"},
		{"/…", "/x", "rest=/x"},
		{"/{v}", "/", "no"},
		{"/{v}", "/a/b", "no"},
		{"/{v}.json", "/ä.json", "v=ä rest="},
		{"/{v:.*}", "/a/b", "v=a/b rest="},
		{"/{a:(x|y)+}/{b:[0-9]{2}}", "/xy/12", "a=xy b=12 rest="},
		{"/{a:x|y}", "/xz", "no"},
		{"/{a:(?i)x}/y", "/X/Y", "no"},
		{"/t/{id}…", "/t/7/x", "id=7 rest=/x"},
		{"/t/{id:[0-9]+}…", "/t/7x", "no"},
	} {
		p, got := parse(t, tt.pattern), "no"
		if p.Matches(tt.path) {
			got = ""
			covered := p.Split(tt.path, func(name, value string) { got += name + "=" + value + " " })
			got += "rest=" + tt.path[covered:]
		}
		if got != tt.want {
			t.Errorf("%s on %s = %q, want %q", tt.pattern, tt.path, got, tt.want)
		}
	}
}

func TestBadPatterns(t *testing.T) {
	for text, want := range map[string]string{
		"/{": "unbalanced", "/}": "unbalanced", "/{}": "use only letters", "/{a b}": "use only letters", "/{a}/{A}": "twice",
		"/{a:}": "missing", "/{a:(}": "missing closing )", "/{a:.{1000}}": "too large",
		"/a//b": "write /a/b", "/a/../b": "write /b", "/a?b": "no ?",
	} {
		if _, err := Parse(text, false); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Parse(%q) = %v, want an error with %q", text, err, want)
		}
	}
}

func TestTheMostSpecificRouteWins(t *testing.T) {
	// Each matches the path, and is more specific than all after it.
	ranked := []string{
		"/a/1/c", "/a/1/c…", "/a/1/{z}", "/a/1/{rest:.*}", "/a/1…", "/a/{n:[0-9]+}/c", "/a/{y}/c", "/a/{rest:.+}/c",
		"/a/{rest:.*}", "/a/…", "/a…", "/{x}/1/c", "/…",
	}
	for first := range ranked {
		var routes []*Route
		for i, text := range ranked[first:] { // the less specific, the older
			routes = append(routes, &Route{Name: text, Pattern: parse(t, text), Methods: []string{"GET"}, Claim: time.Unix(int64(-i), 0)})
		}
		if got, _ := NewTable(routes).Match(Request{Host: "h", Method: "GET", Path: "/a/1/c"}, false); got.Name != ranked[first] {
			t.Errorf("%s won over %s", got.Name, ranked[first])
		}
	}
}

func TestPickFollowsTheWeights(t *testing.T) {
	r := &Route{}
	for i, weight := range []int64{0, 3, 1, 0} {
		r.Targets = append(r.Targets, Target{Ref: versions.Ref{Function: "abcd"[i : i+1]}, Weight: weight})
	}
	var got []string
	for n := range int64(4) {
		got = append(got, r.Pick(func(int64) int64 { return n }).Function)
	}
	slices.Sort(got)
	if fmt.Sprint(got) != "[b b b c]" {
		t.Errorf("the four draws gave %v", got)
	}
}

// The index must agree with trying every route, and must tell a loser that it lost.
func TestClaimsAgreeWithASearch(t *testing.T) {
	path := func(segments ...string) *rapid.Generator[string] {
		return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(segments), 0, anchorDepth+2), func(parts []string) string {
			for i := range parts {
				parts[i] = strings.Replace(parts[i], "{}", fmt.Sprintf("{v%d}", i), 1)
			}
			return "/" + strings.Join(parts, "/")
		})
	}
	hosts, methods := rapid.SampledFrom([]string{"", "x", "y"}), rapid.SampledFrom([]string{"GET", "PUT"})
	rapid.Check(t, func(t *rapid.T) {
		var claims Claims
		var all []*Route
		made := 0
		t.Repeat(map[string]func(*rapid.T){
			"add": func(t *rapid.T) {
				made++
				r := &Route{
					Tenant: fmt.Sprint(made), Host: hosts.Draw(t, "host"), Methods: []string{methods.Draw(t, "method")},
					Pattern: parse(t, path("a", "a", "ab", "{}").Draw(t, "path")+rapid.SampledFrom([]string{"", "…"}).Draw(t, "kind")),
					Claim:   time.Unix(rapid.Int64Range(0, 5).Draw(t, "claim"), 0),
				}
				claims.Add(r)
				all = append(all, r)
			},
			"remove": func(t *rapid.T) {
				if len(all) == 0 {
					t.Skip()
				}
				i := rapid.IntRange(0, len(all)-1).Draw(t, "which")
				claims.Remove(all[i])
				all = slices.Delete(all, i, i+1)
			},
			"": func(t *rapid.T) {
				req := Request{hosts.Draw(t, "host"), methods.Draw(t, "method"), path("a", "a", "ab", "z").Draw(t, "request")}
				matching := slices.DeleteFunc(slices.SortedFunc(slices.Values(all), byAge), func(r *Route) bool {
					return (r.Host != "" && r.Host != req.Host) || r.Methods[0] != req.Method || !r.Pattern.Matches(req.Path)
				})
				got, _ := claims.Oldest(req)
				if want := append(matching, nil)[0]; got != want {
					t.Fatalf("%v went to %v, want %v", req, got, want)
				}
				for _, loser := range matching[min(1, len(matching)):] {
					if _, lost := claims.Lost(loser); !lost || !slices.Contains(claims.Challengers(got), loser) {
						t.Fatalf("%v loses %v to %v, and is not told", loser, req, got)
					}
				}
			},
		})
	})
}

func FuzzPattern(f *testing.F) {
	f.Add("/u/{id}", false, "/u/1")
	f.Add("/{a:[0-9]{2}}/{b:.*}", true, "/12/x/y")
	f.Add("/{a:(x)?}{b:$}", true, "/")
	f.Fuzz(func(t *testing.T, text string, prefix bool, path string) {
		if clean := Clean(path); Clean(clean) != clean || strings.Contains(clean, "//") {
			t.Fatalf("Clean(%q) = %q", path, clean)
		}
		p, err := Parse(text, prefix)
		if err != nil {
			return
		}
		r := &Route{Pattern: p, Methods: []string{"GET"}}
		var claims Claims
		claims.Add(r)
		for _, path := range []string{Clean(path), p.sample} {
			if found, _ := claims.Oldest(Request{Method: "GET", Path: path}); (found != nil) != p.Matches(path) {
				t.Fatalf("the index and the pattern %q differ on %q", text, path)
			}
			if p.Matches(path) {
				if rest := path[p.Split(path, func(string, string) {}):]; rest != "" && rest[0] != '/' {
					t.Fatalf("%q leaves %q of %q", text, rest, path)
				}
			}
		}
	})
}

func BenchmarkOldestOf10000(b *testing.B) {
	var claims Claims
	for i := range 10000 {
		claims.Add(&Route{Tenant: fmt.Sprint(i), Pattern: parse(b, fmt.Sprintf("/api/t%d/{id}", i)), Methods: []string{"GET"}})
	}
	for b.Loop() {
		claims.Oldest(Request{"localhost", "GET", "/api/t5000/42"})
	}
}
