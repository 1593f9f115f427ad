package logs

import (
	"context"

	"k8s.io/apimachinery/pkg/types"
)

// Store holds all tenants' logs.
type Store struct{}

// Read returns lines, the oldest first.
func (s *Store) Read(context.Context, Query) ([]Line, error) { return nil, ErrUnavailable }

// Follow passes on what Read gives, and then new lines until ctx ends.
func (s *Store) Follow(context.Context, Query, func([]Line) error) error { return ErrUnavailable }

// Forget deletes a function's lines.
func (s *Store) Forget(_ context.Context, _, _ types.UID) error { return ErrUnavailable }
