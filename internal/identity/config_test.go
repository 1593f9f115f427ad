package identity

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/tenon-faas/tenon/internal/testenv"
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
	for _, text := range []string{sampleConfig, "\uFEFF" + strings.ReplaceAll(sampleConfig, "\n", "\r\n"), wide} {
		c, err := ParseConfig(strings.NewReader(text))
		testenv.Must(t, err)
		if cloud := c.Providers[1]; cloud.Header+": "+*cloud.Scheme != "Authorization: Bearer" || !c.ShareSubjects("cloud", "prod") || c.ShareSubjects("prod", Demo) {
			t.Errorf("read %+v", c)
		}
	}
}

func TestConfigThatIsRefused(t *testing.T) {
	for text, reason := range map[string]string{
		`provider: []`: "unknown field",
		`providers: [{name: demo, validationURL: "https://a.test"}]`:                                          "name",
		`providers: [{name: a, validationURL: "https://a.test"}, {name: a, validationURL: "https://b.test"}]`: "providers[1]",
		`providers: [{name: a}]`:                                               "issuer or validationURL",
		`providers: [{name: a, issuer: "https://a.test"}]`:                     "audiences",
		`providers: [{name: a, validationURL: "http://a.test"}]`:               "TLS",
		`providers: [{name: a, validationURL: "https://a.test", method: PUT}]`: "method",
		`providers: [{name: a, validationURL: "https://a.test", cache: 1h}]`:   "cache",
		`adopt: [prod]`:               `"prod"`,
		`signUps: {maxTenants: -1}`:   "below 0",
		"providers:\n  - name: a\n b": "line 2",
	} {
		if _, err := ParseConfig(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), reason) {
			t.Errorf("%s: got %v, want an error with %q", text, err, reason)
		}
	}
}

func TestWhoMaySignUp(t *testing.T) {
	c, err := ParseConfig(strings.NewReader(sampleConfig))
	testenv.Must(t, err)
	const developer = `"org":{"roles":["x","developer"]}`
	for text, want := range map[string]bool{
		`{"email":"a@EXAMPLE.com",` + developer + `}`:                          true,
		`{"email":"a@example.com","email_verified":true,"org.roles":"admin"}`:  true,
		`{"email":"a@example.com","email_verified":false,` + developer + `}`:   false,
		`{"email":"a@example.com","email_verified":"false",` + developer + `}`: false,
		`{"email":"a@notexample.com",` + developer + `}`:                       false,
		`{"email":"a@example.com@else.test",` + developer + `}`:                false,
		`{"email":"example.com",` + developer + `}`:                            false,
		`{"email":"a@example.com","org":{"roles":["x"]}}`:                      false,
		`{}`: false,
	} {
		found, err := parseClaims([]byte(text))
		testenv.Must(t, err)
		if err := c.SignUps.Admit(Identity{Email: found.value("email"), claims: found}); (err == nil) != want {
			t.Errorf("%s: got %v", text, err)
		}
	}
}
