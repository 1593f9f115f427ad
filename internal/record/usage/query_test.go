package usage

import (
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/store/stream"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestParseQuery(t *testing.T) {
	now := date("2026-03-15T12:34:56")
	for text, want := range map[string]string{
		"":                                  "2026-03-01T00:00 2026-04-01T00:00 total",
		"from=2025-12&to=2026-01&by=Day":    "2025-12-01T00:00 2026-01-01T00:00 day",
		"from=+2026-03-02+&to=now":          "2026-03-02T00:00 2026-03-15T12:35 total",
		"from=90m&to=1h":                    "2026-03-15T11:04 2026-03-15T11:34 total",
		"from=7d":                           "2026-03-08T12:34 2026-04-01T00:00 total",
		"from=2026-03-02T10:00:30+02:00":    "2026-03-02T08:00 2026-04-01T00:00 total",
		"from=2026-03-02+10:00":             "2026-03-02T10:00 2026-04-01T00:00 total",
		"from=2026-03-02t10:00:00.5z":       "2026-03-02T10:00 2026-04-01T00:00 total",
		"from=03/02/2026":                   "write a month",
		"from=2026-02-30":                   "write a month",
		"from=-1h":                          "write a month",
		"from=0":                            "write a month",
		"from=1969-12":                      "1970 to 9999",
		"from=2026-03-02&to=2026-03-02":     "which is left out",
		"to=2026-02":                        "from (2026-03-01T00:00:00Z)",
		"by=week":                           "use one of: total, month",
		"per=plan":                          "function or tenant",
		"from=99999999999999999999999999d":  "write a month",
		"from=2026-03-01T00:00:00Z&to=9999": "write a month",
	} {
		params, err := url.ParseQuery(text)
		testenv.Must(t, err)
		q, err := ParseQuery(params, now)
		got := q.From.Format("2006-01-02T15:04 ") + q.To.Format("2006-01-02T15:04 ") + string(q.By)
		if apierror.HasStatus(err, http.StatusBadRequest) {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func TestATenantIsNoPattern(t *testing.T) {
	for _, name := range []string{"*", ">", "a.b", `a"`, "a b"} {
		if (Query{Tenant: name, By: Total, From: unix(0), To: unix(60)}).check() == nil {
			t.Errorf("%q is taken for a tenant", name)
		}
	}
}

func FuzzParseQuery(f *testing.F) {
	f.Add("2026-03-01T09:30:00+01:00", "7d", "hour")
	f.Add("2026-03", "now", "")
	f.Fuzz(func(t *testing.T, from, to, by string) {
		q, err := ParseQuery(url.Values{"from": {from}, "to": {to}, "by": {by}}, date("2026-03-15"))
		if err != nil && !apierror.HasStatus(err, http.StatusBadRequest) ||
			err == nil && (!q.From.Before(q.To) || q.From.Unix()%60 != 0 || q.To.Unix()%60 != 0) {
			t.Errorf("got %+v, %v", q, err)
		}
	})
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte(`{"through":3}` + "\n" + `{"tenant":"a","uid":"u","entries":[{"function":"f","start":60,"plan":"p","calls":2}]}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		first, err := decode(stream.Pack(text), "")
		if err != nil {
			return
		}
		again, err := decode(first.tally.encode(first.header, first.tally.keys()), "")
		if err != nil || again.header != first.header || len(again.tally) != len(first.tally) {
			t.Errorf("%+v came back as %+v, %v", first, again, err)
		}
	})
}

func TestCSV(t *testing.T) {
	var out strings.Builder
	start := time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)
	testenv.Must(t, Report{Rows: []Row{
		{
			Start: start, Tenant: "a", TenantUID: "u", Function: "=cmd,x", Plan: "free",
			Counts: Counts{1, 2, 3, 4, 5, 6, 7}, GBSeconds: 5e-6, CPUSeconds: 7e-6,
		},
		{Start: start, Tenant: "b", TenantUID: "v", Plan: "paid", Cost: 2e-7, Currency: "EUR"},
	}}.WriteCSV(&out))
	testenv.Equal(t, "the file", out.String(), `start,tenant,tenant_uid,function,plan,`+
		`calls,errors,cold_starts,duration_us,gb_us,bytes_out,gb_seconds,cost,currency,cpu_us,cpu_seconds
2026-03-01T00:00:00Z,a,u,"'=cmd,x",free,1,2,3,4,5,6,0.000005,,,7,0.000007
2026-03-01T00:00:00Z,b,v,,paid,0,0,0,0,0,0,0,0.0000002,EUR,,
`)
}
