package tenant

import (
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// ImportedClaimsAnnotation holds a tenant's ImportedClaims. It is on the Namespace, where no tenant can write.
const ImportedClaimsAnnotation = "tenon.dev/imported-claims"

// ImportedClaims says since when the HTTPTriggers that an import made had claimed their routes before the export.
// It has a word for each: the start of the trigger's UID, an equals sign, and Unix microseconds in base 36.
// So the most triggers that a tenant can have fit in an annotation.
type ImportedClaims string

func claimPrefix(trigger types.UID) string {
	return " " + string(trigger[:min(len(trigger), 13)]) + "="
}

// Of returns the time of a trigger's claim, if it has one.
func (c ImportedClaims) Of(trigger types.UID) (time.Time, bool) {
	if c == "" {
		return time.Time{}, false
	}
	_, rest, _ := strings.Cut(" "+string(c), claimPrefix(trigger))
	text, _, _ := strings.Cut(rest, " ")
	microseconds, err := strconv.ParseInt(text, 36, 64)
	return time.UnixMicro(microseconds).UTC(), err == nil
}

// With returns c with a trigger's claim, unless it has one.
func (c ImportedClaims) With(trigger types.UID, since time.Time) ImportedClaims {
	if _, has := c.Of(trigger); has {
		return c
	}
	word := claimPrefix(trigger) + strconv.FormatInt(since.UnixMicro(), 36)
	return ImportedClaims(strings.TrimSpace(string(c) + word))
}
