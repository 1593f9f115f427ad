package backup

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/auth/account"
	"github.com/tenon-faas/tenon/internal/store/blobs"
)

// action is what an import finds for one object.
type action int

const (
	unchanged action = iota
	create
	differs
	// withheld is an API key that must not be written.
	withheld
)

// survey is how an exported tenant compares with what the installation has.
type survey struct {
	entry
	namespace *corev1.Namespace
	exists    bool
	// wasTenant is set if the namespace has been a tenant here.
	wasTenant bool
	// inUse is set if it is the exported one, or a tenant that has some of the exported objects.
	inUse bool
	// history is nil until it is needed.
	history *account.Record
	// actions are by Kind/name, and have the Namespace's too.
	actions map[string]action
	// missing are the ids of the archives that storage lacks.
	missing []string
	notes   []string
}

func (v *survey) namespaceKey() string { return "Namespace/" + v.Name }

// imported reports whether an object of ns was made by this import, or by an interrupted one.
func (v *survey) imported(ns *corev1.Namespace, kind, name string) bool {
	found := v.actions[kind+"/"+name]
	return found == create || found == unchanged && !known(ns)
}

func (v *survey) count(a action) (n int) {
	for _, found := range v.actions {
		if found == a {
			n++
		}
	}
	return n
}

// survey changes nothing.
func (s site) survey(ctx context.Context, f *file, e entry) (*survey, error) {
	v := &survey{entry: e, actions: map[string]action{}}
	err := f.each(e, func(obj *object) error {
		if v.namespace == nil {
			return s.surveyNamespace(ctx, v, obj)
		}
		err := s.surveyObject(ctx, v, obj)
		if err == nil && obj.GetKind() == kindKey && v.actions[describe(obj)] != unchanged {
			return s.surveyKey(ctx, f, v, obj)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	for id, want := range e.Archives {
		switch sum, err := s.archives.Sum(ctx, id); {
		case errors.Is(err, blobs.ErrNotFound):
			v.missing = append(v.missing, id)
		case err != nil:
			return nil, err
		case sum != want:
			return nil, fmt.Errorf("storage has another archive under the id %s; if that is damaged, run: fission archive delete --id %[1]s", id)
		}
	}
	return v, nil
}

func (s site) surveyNamespace(ctx context.Context, v *survey, head *object) error {
	have := &corev1.Namespace{}
	switch err := s.client.Get(ctx, client.ObjectKey{Name: v.Name}, have); {
	case apierrors.IsNotFound(err):
		v.namespace, v.actions[v.namespaceKey()] = wantedNamespace(v.entry, head, nil), create
		return nil
	case err != nil:
		return err
	}
	v.namespace, v.exists = wantedNamespace(v.entry, head, have), true
	v.actions[v.namespaceKey()] = namespaceAction(have, v.namespace)
	v.wasTenant, v.inUse = known(have), v.isOf(have)
	return checkNamespace(have, v.namespace)
}

func (s site) surveyObject(ctx context.Context, v *survey, want *object) error {
	key := describe(want)
	if _, err := s.client.RESTMapper().RESTMapping(want.GroupVersionKind().GroupKind()); err != nil {
		return fmt.Errorf("%w; install Tenon there first", err)
	}
	if v.actions[key] = create; v.exists {
		switch have, err := s.get(ctx, want); {
		case apierrors.IsNotFound(err):
		case err != nil:
			return err
		case same(have, want):
			v.actions[key], v.inUse = unchanged, v.inUse || v.wasTenant
			return nil
		default:
			v.actions[key], v.inUse = differs, v.inUse || v.wasTenant
		}
	}
	if at, err := time.Parse(time.RFC3339, text(want.Object, "spec", "expiresAt")); err == nil && want.GetKind() == kindSettings && at.Before(time.Now()) {
		v.notes = append(v.notes, fmt.Sprintf("the function %s expired at %s, so Tenon deletes it again", want.GetName(), at.Format(time.RFC3339)))
	}
	return nil
}

func (s site) get(ctx context.Context, like *object) (*object, error) {
	have := &object{}
	have.SetGroupVersionKind(like.GroupVersionKind())
	return have, s.client.Get(ctx, client.ObjectKeyFromObject(like), have)
}
