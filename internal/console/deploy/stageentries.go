package deploy

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/tenant"
)

const (
	// trialSuffix ends the name of the entry under which a stage's next variables are loaded. No alias has that name,
	// so no call reaches them.
	trialSuffix = ".trial"
	// maxEntries is the limit of the schema: each stage may have a trial.
	maxEntries = 2 * maxStages
)

// entryOf returns the settings of a stage. A stage that is made again keeps the variables that an earlier one has left,
// which is safer than production's, but is private.
func entryOf(f *Function, stage string) tenonv1.Stage {
	name := f.aliasName(stage)
	entry := f.Settings.StageOf(f.Function, name)
	entry.Alias = name
	entry.Public = entry.Public && f.StageAlias(stage) != nil
	return entry
}

func sameVariables(a, b []fissionv1.Variable) bool { return equality.Semantic.DeepEqual(a, b) }

// saveEntries replaces the entry of put's name, unless that is blank, and removes those named in drop. It leaves the
// written settings in f. The tenant's lock must be held.
func (w *Writer) saveEntries(
	ctx context.Context, t tenant.Tenant, f *Function, put tenonv1.Stage, drop ...string,
) error {
	after := editable(t, f)
	entries := slices.DeleteFunc(after.Settings.Spec.Stages, func(entry tenonv1.Stage) bool {
		return entry.Alias == put.Alias || slices.Contains(drop, entry.Alias)
	})
	if put.Alias != "" {
		if len(entries) >= maxEntries { // of consoles that died half-way, and of aliases that kubectl deleted
			entries = slices.DeleteFunc(entries, func(entry tenonv1.Stage) bool {
				return f.Objects().Alias(entry.Alias) == nil
			})
		}
		entries = append(entries, put)
		slices.SortFunc(entries, func(a, b tenonv1.Stage) int { return strings.Compare(a.Alias, b.Alias) })
		if err := checkEntrySizes(entries, put.Alias); err != nil {
			return err
		}
	}
	after.Settings.Spec.Stages = entries
	if err := w.saveSettings(ctx, f, after); err != nil {
		return err
	}
	f.Settings = after.Settings
	return nil
}

// checkEntrySizes keeps the settings well below the size of an object. If written is a trial, the entry that it is to
// replace does not count.
func checkEntrySizes(entries []tenonv1.Stage, written string) error {
	size := 0
	for _, entry := range entries {
		if entry.Alias+trialSuffix == written {
			continue
		}
		for _, v := range entry.Variables {
			size += len(v.Name) + len(v.Value)
		}
	}
	if size > maxStageEnvironment {
		return apierror.Invalid(
			"the variables of a function's stages can have %d KiB together; use secrets for the rest",
			maxStageEnvironment>>10)
	}
	return nil
}

// dropUnusedEntries removes the trial of an alias, and its entry too if the alias does not exist.
func (w *Writer) dropUnusedEntries(ctx context.Context, t tenant.Tenant, f *Function, alias string) error {
	return w.withTenantLock(ctx, t, func(ctx context.Context) error {
		now, err := w.reread(ctx, t, f)
		if err != nil || !now.Settings.MadeFor(now.Function) {
			return err
		}
		unused := []string{alias + trialSuffix}
		if now.Objects().Alias(alias) == nil {
			unused = append(unused, alias)
		}
		return w.saveEntries(ctx, t, now, tenonv1.Stage{}, unused...)
	})
}
