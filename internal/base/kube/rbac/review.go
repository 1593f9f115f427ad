package rbac

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/client-go/rest"
)

const parallelReviews = 8

// Missing returns, in plain words, each permission that role needs in the whole cluster or in the release's namespace,
// and that the user of config lacks. An error means that the API server could not be asked.
func Missing(ctx context.Context, config *rest.Config, role Role, namespace string) ([]string, error) {
	config = rest.CopyConfig(config)
	config.QPS, config.RateLimiter = -1, nil // the default limit would spread the reviews over seconds
	client, err := authorizationclient.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	var missing []string
	for _, grant := range Grants() {
		if grant.Role != role || (grant.Scope != Cluster && grant.Scope != Release) {
			continue
		}
		lacking, err := Self(client).Lacks(ctx, grant, namespace)
		if err != nil {
			return nil, err
		}
		for _, p := range lacking {
			missing = append(missing, p.String())
		}
	}
	return missing, nil
}

// Reviewer says whether one user has a permission. It is called concurrently.
type Reviewer func(context.Context, Permission) (bool, error)

// Self returns the Reviewer for the client's own user.
func Self(client authorizationclient.SelfSubjectAccessReviewsGetter) Reviewer {
	return func(ctx context.Context, p Permission) (bool, error) {
		review, err := client.SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
			Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: p.Attributes()},
		}, metav1.CreateOptions{})
		return err == nil && review.Status.Allowed, err
	}
}

// Denied returns those of wanted that the user does not have, in order.
func (r Reviewer) Denied(ctx context.Context, wanted []Permission) ([]Permission, error) {
	allowed := make([]bool, len(wanted))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelReviews)
	for i, p := range wanted {
		group.Go(func() (err error) {
			allowed[i], err = r(ctx, p)
			if err != nil {
				return fmt.Errorf("asking about the permission to %s: %w", p, err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	var denied []Permission
	for i, p := range wanted {
		if !allowed[i] {
			denied = append(denied, p)
		}
	}
	return denied, nil
}

// Lacks returns the permissions of g that the user does not have. As in Kubernetes, a user who holds every permission
// of a role can bind that role without the verb bind.
func (r Reviewer) Lacks(ctx context.Context, g Grant, namespace string) ([]Permission, error) {
	denied, err := r.Denied(ctx, g.Permissions(namespace))
	for _, role := range Grants() {
		bind := slices.IndexFunc(denied, func(p Permission) bool { return p.Verb == "bind" && p.Name == role.Name })
		if bind < 0 {
			continue
		}
		unheld, err := r.Denied(ctx, role.Permissions(""))
		if err != nil {
			return nil, err
		}
		if len(unheld) == 0 {
			denied = slices.Delete(denied, bind, bind+1)
		}
	}
	return denied, err
}
