package podkey

import (
	"encoding/hex"
	"strings"
	"testing"

	"github.com/tenon-faas/tenon/test/testenv"
)

// Running pods hold keys and records that an earlier release has made.
func TestWhatIsDerivedNeverChanges(t *testing.T) {
	got := hex.EncodeToString(Key("key").Derive("seal", "acme/pod"))
	testenv.Equal(t, "the secret", got, "317cf1af01f5143e4a33e060ffb8031f4cfe6dbbc74b3e6ef9185367789d2a38")
}

func TestARecordIsValidOnlyAsItWasSigned(t *testing.T) {
	signed := Key("key").Sign("pod", "acme")
	var record string
	if !Key("key").Verify("pod", signed, &record) || record != "acme" {
		t.Errorf("the record is %q", record)
	}
	for name, valid := range map[string]bool{
		"another key":    Key("other").Verify("pod", signed, &record),
		"another holder": Key("key").Verify("other", signed, &record),
		"an edit":        Key("key").Verify("pod", strings.Replace(signed, "acme", "evil", 1), &record),
		"nothing":        Key("key").Verify("pod", "", &record),
	} {
		testenv.Equal(t, name, valid, false)
	}
}
