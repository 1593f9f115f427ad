package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
)

// Size is a flag that takes bytes as Kubernetes writes them, such as 256Mi.
type Size int64

func (s *Size) String() string { return resource.NewQuantity(int64(*s), resource.BinarySI).String() }

// Set implements pflag.Value.
func (s *Size) Set(text string) error {
	quantity, err := resource.ParseQuantity(strings.TrimSuffix(text, "B"))
	if err != nil || strings.HasSuffix(text, "m") { // m is milli
		return errors.New("write a size such as 256Mi or 2Gi")
	}
	*s = Size(quantity.Value())
	return nil
}

// Type implements pflag.Value.
func (*Size) Type() string { return "size" }

// Choice is a flag that takes one of a few words.
type Choice struct {
	Value   string
	Allowed []string
}

// NewChoice returns a Choice whose default is the first word.
func NewChoice(allowed ...string) *Choice { return &Choice{Value: allowed[0], Allowed: allowed} }

func (c *Choice) String() string { return c.Value }

// Set implements pflag.Value.
func (c *Choice) Set(text string) error {
	if !slices.Contains(c.Allowed, text) {
		return fmt.Errorf("use one of: %s", strings.Join(c.Allowed, ", "))
	}
	c.Value = text
	return nil
}

// Type implements pflag.Value.
func (c *Choice) Type() string { return strings.Join(c.Allowed, "|") }
