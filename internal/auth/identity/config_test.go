package identity

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/tenon-faas/tenon/test/testenv"
)

const sampleConfig = `
providers:
  - name: prod
    issuer: https://id.example.com
    audiences: [tenon]
  - name: cloud
    validationURL: https://api.example.com/me
sharedSubjects: [[prod, cloud]]
signUps:
  emailDomains: [Example.com]
  claims: {org.roles: [developer, admin]}
`

func TestConfigAsPeopleSaveIt(t *testing.T) {
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sampleConfig)
	testenv.Must(t, err)
	for _, text := range []string{sampleConfig, "\uFEFF" + strings.ReplaceAll(sampleConfig, "\n", "\r\n"), wide,
		"---" + sampleConfig + "---\n", strings.ReplaceAll(sampleConfig, "validationURL", "validationUrl"),
	} {
		c, err := ParseConfig(strings.NewReader(text))
		testenv.Must(t, err)
		cloud := c.Providers[1]
		if cloud.Header+": "+*cloud.Scheme != "Authorization: Bearer" || !c.ShareSubjects("cloud", "prod") ||
			c.ShareSubjects("prod", Demo) {
			t.Errorf("read %+v", c)
		}
	}
}

func TestAProviderCanStartFromAnother(t *testing.T) {
	c, err := ParseConfig(strings.NewReader(`providers: [&a {name: a, validationURL: "https://a.test"}, {<<: *a, name: b}]`))
	testenv.Must(t, err)
	if second := c.Providers[1]; second.Name != "b" || second.ValidationURL != "https://a.test" {
		t.Errorf("read %+v", second)
	}
}

func TestConfigThatIsRefused(t *testing.T) {
	for text, reason := range map[string]string{
		`provider: []`: `line 1: "provider" is no setting`,
		`providers: [{name: demo, validationURL: "https://a.test"}]`:                                          "name",
		`providers: [{name: a, validationURL: "https://a.test"}, {name: a, validationURL: "https://b.test"}]`: "providers[1]",
		`providers: [{name: a}]`:                                               "issuer or validationURL",
		`providers: [{name: a, issuer: "https://a.test"}]`:                     "audiences",
		`providers: [{name: a, validationURL: "http://a.test"}]`:               "TLS",
		`providers: [{name: a, validationURL: "https://a.test", method: PUT}]`: "method",
		`providers: [{name: a, validationURL: "https://a.test", cache: 1h}]`:   "cache",
		`adopt: [prod]`:               `"prod"`,
		`signUps: {maxTenants: -1}`:   "0 or more",
		"providers:\n  - name: a\n b": "line 2",

		"providers: []\n---\nsignUps: {maxTenants: 0}": "line 3: a second document",
		"signUps:\n  emailDomains:\n":                  "line 2: signUps.emailDomains is empty",
		"signUps:\n  emailDomains: []\n":               "line 2: signUps.emailDomains is empty",
		"signUps:\n  emailDomains: example.com\n":      "line 2: signUps.emailDomains must be a list",
		"signUps:\n  emailDomains: [a.test b.test]\n":  "line 2: signUps.emailDomains[0]",
		"signUps:\n  claims:\n":                        "line 2: signUps.claims is empty",
		"signUps:\n  claims:\n    plan:\n":             "line 3: signUps.claims.plan is empty",
		"signUps:\n  maxTenants: 10,000\n":             `line 2: signUps.maxTenants is "10,000"`,
		"signUps:\n  maxTenants: 10.000\n":             `line 2: signUps.maxTenants is "10.000"`,
		"signUps:\n  maxTenants:\n":                    "line 2: signUps.maxTenants",
		"signUps:\n  perMinute: 0\n":                   "line 2: signUps.perMinute",
		"signUps:\nmaxTenants: 0\n":                    `line 2: "maxTenants" is no setting`,
		"signUps: {}\nsignups: {}\n":                   "line 2: signUps is on line 1",
		"providers:\n  - name: a\n    teamPrefix:\n":   "line 3: providers[0].teamPrefix has no value",
		"providers:\n  - name: a\n    cache: 30\n":     "line 3: providers[0].cache",
		"# nothing\n": "line 1: the file is empty",
	} {
		if _, err := ParseConfig(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), reason) {
			t.Errorf("%s: got %v, want an error with %q", text, err, reason)
		}
	}
}

func FuzzConfig(f *testing.F) {
	f.Add(sampleConfig)
	f.Add("&a {<<: *a}")
	f.Add("providers: &a [*a]\nsignUps: {claims: &b {x: *b}}")
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := ParseConfig(strings.NewReader(text)); err != nil && !strings.HasPrefix(err.Error(), "line ") {
			t.Errorf("the error has no line: %v", err)
		}
	})
}

func TestWhoMaySignUp(t *testing.T) {
	c, err := ParseConfig(strings.NewReader(sampleConfig))
	testenv.Must(t, err)
	const developer = `"email_verified":true,"org":{"roles":["x","developer"]}`
	for text, want := range map[string]bool{
		`"email":"a@EXAMPLE.com",` + developer:                                true,
		`"email":"a@example.com","email_verified":true,"org.roles":"admin"`:   true,
		`"email":"a@example.com","org.roles":"admin"`:                         false,
		`"email":"a@notexample.com",` + developer:                             false,
		`"email":"a@example.com@else.test",` + developer:                      false,
		`"email":"example.com",` + developer:                                  false,
		`"email":"a@example.com","email_verified":true,"org":{"roles":["x"]}`: false,
		developer: false,
	} {
		if err := c.SignUps.Admit(identityOf(t, &c.Providers[0], text)); (err == nil) != want {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

func identityOf(t *testing.T, p *Provider, fields string) Identity {
	t.Helper()
	found, err := parseClaims([]byte(`{"sub":"ada",` + fields + `}`))
	testenv.Must(t, err)
	who, err := p.identify(found, nil)
	testenv.Must(t, err)
	return who
}

func TestOnlyTrueVerifiesAnAddress(t *testing.T) {
	const nested = "emailField: user.email"
	for _, tt := range []struct {
		settings, fields string
		want             bool
	}{
		{"", `"email":"a@b.test","email_verified":true`, true},
		{"", `"email":"a@b.test","email_verified":"true"`, true},
		{"", `"email":"a@b.test"`, false},
		{"", `"email":"a@b.test","email_verified":null`, false},
		{"", `"email":"a@b.test","email_verified":0`, false},
		{"", `"email":"a@b.test","email_verified":"False"`, false},
		{nested, `"user":{"email":"a@b.test","email_verified":true}`, true},
		{nested, `"user":{"email":"a@b.test","email_verified":false}`, false},
		{nested, `"email_verified":true,"user":{"email":"a@b.test"}`, false},
		{"emailField: upn", `"upn":"a@b.test","email":"a@else.test","email_verified":true`, false},
		{"emailVerifiedField: xms_edov", `"email":"a@b.test","xms_edov":true`, true},
		{"trustEmails: true", `"email":"a@b.test"`, true},
		{"trustEmails: true", `"email":"a@b.test","email_verified":false`, false},
	} {
		v := verifierOf(t, `{name: a, validationURL: "https://a.test", `+tt.settings+`}`)
		if got := identityOf(t, v.providers[0].Provider, tt.fields).EmailVerified; got != tt.want {
			t.Errorf("%s with %q: verified is %t", tt.fields, tt.settings, got)
		}
	}
}
