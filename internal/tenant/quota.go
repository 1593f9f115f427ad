package tenant

import (
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
)

// Quotas bound what a tenant makes through the console. 0 is no bound.
type Quotas struct {
	Functions, Packages, HTTPTriggers int64
	// These are for one archive.
	ArchiveSize, UnpackedSize, ArchiveFiles int64
}

func standardQuotas() Quotas {
	return Quotas{Functions: 20, Packages: 40, HTTPTriggers: 20, ArchiveSize: 50 << 20, UnpackedSize: 250 << 20, ArchiveFiles: 50_000}
}

// ReadQuotas sets the quotas of the plan standard from the variables that name them.
func (p Plans) ReadQuotas(getenv func(string) string) error {
	plan := p[PlanStandard]
	q := &plan.Quotas
	var errs []error
	for name, into := range map[string]*int64{
		"QUOTA_FUNCTIONS": &q.Functions, "QUOTA_PACKAGES": &q.Packages, "QUOTA_HTTPTRIGGERS": &q.HTTPTriggers,
		"QUOTA_ARCHIVE_SIZE": &q.ArchiveSize, "QUOTA_UNPACKED_SIZE": &q.UnpackedSize, "QUOTA_ARCHIVE_FILES": &q.ArchiveFiles,
	} {
		text := strings.TrimSpace(getenv(name))
		if text == "" {
			continue
		}
		amount, err := resource.ParseQuantity(text)
		if *into = amount.Value(); err != nil || *into <= 0 || strings.HasSuffix(text, "m") {
			errs = append(errs, fmt.Errorf("%s is %q; write a number above 0, such as 20 or 50Mi", name, text))
		}
	}
	p[PlanStandard] = plan
	return errors.Join(errs...)
}
