package migrate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/cli"
)

// carriedAnnotation marks FunctionSettings whose expiry has been carried over once. So a second run does not bring
// back an expiry that the tenant has lifted since.
const carriedAnnotation = "tenon.dev/expiry-from"

var (
	unixTime      = regexp.MustCompile(`^([1-9][0-9]{9})([0-9]{3}|\.[0-9]+)?$`)
	expiryLooking = regexp.MustCompile(`(?i)expir|\bttl\b`)
)

// parseExpiry accepts only formats that leave no doubt about the time, because a function is deleted at that time.
func parseExpiry(text string) (time.Time, error) {
	text = strings.TrimSpace(text)
	if match := unixTime.FindStringSubmatch(text); match != nil {
		seconds, _ := strconv.ParseInt(match[1], 10, 64) // ten digits
		return time.Unix(seconds, 0).UTC(), nil
	}
	at, err := time.Parse(time.RFC3339, strings.Replace(strings.ToUpper(text), " ", "T", 1))
	if err != nil || at.Unix() <= 0 { // programs write the zero time for never
		return at, errors.New("is no time with a zone, such as 2030-01-31T12:00:00Z, " +
			"and no Unix time in seconds or milliseconds")
	}
	return at.UTC().Truncate(time.Second), nil
}

type expiry struct {
	namespace *inventory
	name      string
	at        time.Time
}

// expiryOf returns the expiry time to carry over for a function, or the zero time if there is none.
func (m *migration) expiryOf(inv *inventory, fn *fissionv1.Function) (time.Time, error) {
	text := fn.Annotations[m.expiryAnnotation]
	settings := inv.settings[fn.Name]
	decided := settings != nil && (settings.Spec.ExpiresAt != nil || settings.Annotations[carriedAnnotation] != "")
	if strings.TrimSpace(text) == "" || settings.Awaited(fn) || decided {
		return time.Time{}, nil
	}
	at, err := parseExpiry(text)
	if err != nil {
		return time.Time{}, fmt.Errorf(
			"its annotation %s, %.60q, %w; so it will never expire", m.expiryAnnotation, text, err)
	}
	return at, nil
}

func (m *migration) expiries() (all []expiry) {
	for _, inv := range m.inventories {
		for _, fn := range inv.functions {
			if at, _ := m.expiryOf(inv, fn); !at.IsZero() {
				all = append(all, expiry{inv, fn.Name, at})
			}
		}
	}
	return all
}

func (m *migration) checkExpiries(inv *inventory) {
	for _, fn := range inv.functions {
		object := "Function/" + fn.Name
		if at, err := m.expiryOf(inv, fn); err != nil {
			inv.findings.add(warning, "expiry", object, err.Error(), "")
		} else if !at.IsZero() && at.Before(time.Now()) {
			inv.findings.add(warning, "expiry", object,
				"It expired at "+at.Format(time.RFC3339)+", so Tenon will delete it at once, "+
					"with its triggers and package.", "To keep it, remove its annotation.")
		}
		for _, key := range slices.Sorted(maps.Keys(fn.Annotations)) {
			if m.expiryAnnotation == "" && expiryLooking.MatchString(key) {
				m.findings.add(warning, "expiry", "",
					"Functions have the annotation "+key+", which Tenon does not read.",
					"If it says when to delete them, pass --expiry-annotation "+key)
			}
		}
	}
}

func (m *migration) carryExpiries(ctx context.Context, printf cli.Printf) error {
	if m.expiryAnnotation == "" {
		return nil
	}
	for _, inv := range m.inventories {
		for _, fn := range inv.functions {
			if _, err := m.expiryOf(inv, fn); err != nil {
				printf("warning: %s: Function/%s: %v", inv.Name, fn.Name, err)
			}
		}
	}
	all := m.expiries()
	for _, e := range all {
		if err := m.carry(ctx, e); err != nil {
			return fmt.Errorf("write the FunctionSettings %s in %s: %w", e.name, e.namespace.Name, err)
		}
	}
	printf("carried over %s from the annotation %s", cli.Counted(len(all), "expiry time"), m.expiryAnnotation)
	return nil
}

func (m *migration) carry(ctx context.Context, e expiry) error {
	before := e.namespace.settings[e.name]
	settings := &tenonv1.FunctionSettings{ObjectMeta: metav1.ObjectMeta{Namespace: e.namespace.Name, Name: e.name}}
	if before != nil {
		settings = before.DeepCopy()
	}
	settings.Spec.ExpiresAt = &metav1.Time{Time: e.at}
	metav1.SetMetaDataAnnotation(&settings.ObjectMeta, carriedAnnotation, m.expiryAnnotation)
	if before == nil {
		return m.cluster.Create(ctx, settings)
	}
	return m.cluster.Patch(ctx, settings, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
}
