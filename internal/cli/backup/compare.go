package backup

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/auth/account"
	"github.com/tenon-faas/tenon/internal/store/blobs"
)

// action is the result of comparing one exported object with the installation.
type action int

const (
	unchanged action = iota
	create
	differs
	// withheld is an object that must not be written: a revoked API key, or a version of a function that stays out.
	withheld
)

// tenantDiff is how an exported tenant compares with what the installation has.
type tenantDiff struct {
	tenantEntry
	namespace *corev1.Namespace
	exists    bool
	// wasTenant is set if the namespace has been a tenant here.
	wasTenant bool
	// inUse is set if the namespace is the very one that was exported, or a tenant that has some exported objects.
	inUse bool
	// history holds the tenant's revoked API keys. It is nil until compareKey needs it.
	history *account.Record
	// actions has an entry for each object and for the Namespace, by Kind/name.
	actions map[string]action
	// functions holds the UID that each exported Function has here, once it exists.
	functions map[string]types.UID
	// leftovers holds, by Kind/name, the objects in whose place there is one of a deleted Function.
	leftovers map[string]bool
	// missing are the ids of the archives that storage lacks.
	missing []string
	notes   []string
}

func (diff *tenantDiff) namespaceKey() string { return "Namespace/" + diff.Name }

// imported reports whether an object of ns was made by this import, or by an interrupted one.
func (diff *tenantDiff) imported(ns *corev1.Namespace, kind, name string) bool {
	found := diff.actions[kind+"/"+name]
	return found == create || found == unchanged && !hasBeenTenant(ns)
}

func (diff *tenantDiff) count(a action) (n int) {
	for _, found := range diff.actions {
		if found == a {
			n++
		}
	}
	return n
}

// compare compares one exported tenant with the installation, and changes nothing.
func (inst installation) compare(ctx context.Context, f *exportFile, e tenantEntry) (*tenantDiff, error) {
	diff := &tenantDiff{
		tenantEntry: e, actions: map[string]action{}, functions: map[string]types.UID{}, leftovers: map[string]bool{},
	}
	err := f.eachObject(e, func(obj *object) error {
		if diff.namespace == nil {
			return inst.compareNamespace(ctx, diff, obj)
		}
		err := inst.compareObject(ctx, diff, obj)
		if err == nil && obj.GetKind() == kindKey && diff.actions[objectKey(obj)] != unchanged {
			return inst.compareKey(ctx, f, diff, obj)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	for id, want := range e.Archives {
		switch sum, err := inst.archives.Sum(ctx, id); {
		case errors.Is(err, blobs.ErrNotFound):
			diff.missing = append(diff.missing, id)
		case err != nil:
			return nil, err
		case sum != want:
			return nil, fmt.Errorf("storage has another archive under the id %s; if that is damaged, run: "+
				"fission archive delete --id %[1]s", id)
		}
	}
	return diff, nil
}

func (inst installation) compareNamespace(ctx context.Context, diff *tenantDiff, head *object) error {
	have := &corev1.Namespace{}
	switch err := inst.client.Get(ctx, client.ObjectKey{Name: diff.Name}, have); {
	case apierrors.IsNotFound(err):
		diff.namespace = wantedNamespace(diff.tenantEntry, head, nil)
		diff.actions[diff.namespaceKey()] = create
		return nil
	case err != nil:
		return err
	}
	diff.namespace = wantedNamespace(diff.tenantEntry, head, have)
	diff.exists = true
	diff.actions[diff.namespaceKey()] = namespaceAction(have, diff.namespace)
	diff.wasTenant = hasBeenTenant(have)
	diff.inUse = diff.isOf(have)
	return checkNamespace(have, diff.namespace)
}

func (inst installation) compareObject(ctx context.Context, diff *tenantDiff, want *object) error {
	key := objectKey(want)
	if _, err := inst.client.RESTMapper().RESTMapping(want.GroupVersionKind().GroupKind()); err != nil {
		return fmt.Errorf("%w; install Tenon there first", err)
	}
	diff.actions[key] = create
	if diff.exists {
		have, err := inst.get(ctx, want)
		if err == nil && want.GetKind() == kindFunction {
			diff.functions[want.GetName()] = have.GetUID()
		}
		switch {
		case apierrors.IsNotFound(err):
		case err != nil:
			return err
		case diff.isLeftover(have):
			diff.leftovers[key] = true
		case equivalent(have, want):
			diff.actions[key] = unchanged
			diff.inUse = diff.inUse || diff.wasTenant
			return nil
		default:
			diff.actions[key] = differs
			diff.inUse = diff.inUse || diff.wasTenant
		}
	}
	at, err := time.Parse(time.RFC3339, stringAt(want.Object, "spec", "expiresAt"))
	if err == nil && want.GetKind() == kindSettings && at.Before(time.Now()) {
		diff.notes = append(diff.notes,
			fmt.Sprintf("the function %s expired at %s, so Tenon deletes it again",
				want.GetName(), at.Format(time.RFC3339)))
	}
	return nil
}

func (inst installation) get(ctx context.Context, like *object) (*object, error) {
	have := &object{}
	have.SetGroupVersionKind(like.GroupVersionKind())
	return have, inst.client.Get(ctx, client.ObjectKeyFromObject(like), have)
}
