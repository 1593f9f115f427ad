package plan

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// ReadVariables sets the quotas of the plan standard from the environment variables QUOTA_*.
func (s Set) ReadVariables(getenv func(string) string) error {
	variables := map[string]string{
		"QUOTA_FUNCTIONS":     "quotas.functions",
		"QUOTA_PACKAGES":      "quotas.packages",
		"QUOTA_HTTPTRIGGERS":  "quotas.httpTriggers",
		"QUOTA_PODS":          "quotas.pods",
		"QUOTA_REQ_CPU":       "quotas.requestsCPU",
		"QUOTA_LIM_CPU":       "quotas.limitsCPU",
		"QUOTA_REQ_MEM":       "quotas.requestsMemory",
		"QUOTA_LIM_MEM":       "quotas.limitsMemory",
		"QUOTA_ARCHIVE_SIZE":  "archives.size",
		"QUOTA_UNPACKED_SIZE": "archives.unpackedSize",
		"QUOTA_ARCHIVE_FILES": "archives.files",
	}
	fields := s[Standard].fields()
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		if text := strings.TrimSpace(getenv(name)); text != "" {
			if err := fields[variables[name]](text); err != nil {
				errs = append(errs, fmt.Errorf("%s is %q; %w", name, text, err))
			}
		}
	}
	return errors.Join(errs...)
}
