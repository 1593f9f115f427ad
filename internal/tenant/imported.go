package tenant

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// An import gives triggers new UIDs and no status. These annotations hold what the triggers must keep all the same.
// They are on the Namespace, and the chart's admission policy lets no tenant write them. Each holds one entry for
// each trigger, with spaces between: the start of the trigger's UID, an equals sign and a value. The entries are
// that short so that the most triggers that a tenant can have fit.
const (
	ImportedPrefix              = "tenon.dev/imported-"
	ImportedClaimsAnnotation    = ImportedPrefix + "claims"
	ImportedConsumersAnnotation = ImportedPrefix + "consumers"
)

func entryPrefix(trigger types.UID) string {
	return " " + string(trigger[:min(len(trigger), 13)]) + "="
}

// valueIn returns the value of the trigger's entry, or "" if there is none.
func valueIn(entries string, trigger types.UID) string {
	if entries == "" {
		return ""
	}
	_, rest, _ := strings.Cut(" "+entries, entryPrefix(trigger))
	value, _, _ := strings.Cut(rest, " ")
	return value
}

func withValue(entries string, trigger types.UID, value string) string {
	return strings.TrimSpace(entries + entryPrefix(trigger) + value)
}

// ImportedClaims says since when HTTPTriggers had claimed their routes, in Unix microseconds and base 36.
type ImportedClaims string

// Of returns the time of a trigger's claim, if it has one.
func (c ImportedClaims) Of(trigger types.UID) (time.Time, bool) {
	microseconds, err := strconv.ParseInt(valueIn(string(c), trigger), 36, 64)
	return time.UnixMicro(microseconds).UTC(), err == nil
}

// With returns c with the claim of another trigger.
func (c ImportedClaims) With(trigger types.UID, since time.Time) ImportedClaims {
	return ImportedClaims(withValue(string(c), trigger, strconv.FormatInt(since.UnixMicro(), 36)))
}

// ImportedConsumers holds the UIDs that MessageQueueTriggers had before an import, by which their brokers still know
// them.
type ImportedConsumers string

// Of returns the UID that names a trigger's consumer group or durable: its own, unless it was imported.
func (c ImportedConsumers) Of(trigger types.UID) types.UID {
	return cmp.Or(types.UID(valueIn(string(c), trigger)), trigger)
}

// With returns c with the consumer of another trigger.
func (c ImportedConsumers) With(trigger, consumer types.UID) ImportedConsumers {
	return ImportedConsumers(withValue(string(c), trigger, string(consumer)))
}
