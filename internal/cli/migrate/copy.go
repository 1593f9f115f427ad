package migrate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/tenon-faas/tenon/internal/cli"
	"github.com/tenon-faas/tenon/internal/store/blobs"
	"github.com/tenon-faas/tenon/internal/store/unzip"
)

func (m *migration) copyArchives(ctx context.Context, printf cli.Printf) error {
	left, to, err := m.uncopied(ctx)
	if err != nil || len(left) == 0 {
		return err
	}
	from, err := m.fissionStorage(ctx)
	if err != nil && m.skipMissing {
		printf("warning: left out %s: %v", cli.Counted(len(left), "archive"), err)
		return nil
	} else if err != nil {
		return err
	}
	c := &copier{from: from, to: to, printf: printf}
	for _, fissionID := range slices.Sorted(maps.Keys(left)) {
		if err := c.copy(ctx, fissionID, left[fissionID]); err != nil {
			return err
		}
	}
	if c.copied > 0 {
		printf("copied %s (%.1f MiB) to Tenon's storage", cli.Counted(c.copied, "archive"), float64(c.bytes)/(1<<20))
	}
	if c.skipped > 0 && !m.skipMissing {
		return fmt.Errorf("stopped at %s that cannot be copied, which --skip-missing would go on without",
			cli.Counted(c.skipped, "archive"))
	}
	return nil
}

// copier copies archives from Fission's storage to Tenon's.
type copier struct {
	from, to        blobs.Remote
	printf          cli.Printf
	copied, skipped int
	bytes           int64
}

func (c *copier) skip(ref archiveRef, why string) {
	c.skipped++
	c.printf("warning: %s: %s: %s", ref.namespace.Name, ref.object(), why)
}

// copy downloads an archive once, and stores it for each namespace that has a right to it.
func (c *copier) copy(ctx context.Context, fissionID string, refs []archiveRef) error {
	there, absent, err := splitByPresence(ctx, c.from, fissionID, refs)
	for _, ref := range absent {
		if !ref.maybeExternal() {
			c.skip(ref, "Its archive is no longer in Fission's storage.")
		}
	}
	if len(there) == 0 {
		return err
	}
	file, err := download(ctx, c.from, fissionID)
	if errors.Is(err, blobs.ErrTooLarge) {
		c.skip(there[0], err.Error())
		return nil
	} else if err != nil {
		return fmt.Errorf("download the archive of %s in %s: %w", there[0].object(), there[0].namespace.Name, err)
	}
	defer file.Close()
	done := map[string]bool{}
	for _, ref := range there {
		switch sum := ref.archive.Checksum.Sum; {
		case ref.unproven():
			c.skip(ref, unprovenMessage)
		case sum != "" && !strings.EqualFold(sum, file.Sum):
			c.skip(ref, "What Fission's storage has does not match its checksum.")
		case !done[ref.id]:
			if err := c.to.Restore(ctx, ref.id, file.Sum, io.NewSectionReader(file, 0, file.Size())); err != nil {
				return fmt.Errorf("store the archive of %s in %s: %w", ref.object(), ref.namespace.Name, err)
			}
			done[ref.id] = true
			if err := unzip.LimitsOf(ref.namespace.plan.Archives).Check(file.SectionReader); err != nil {
				c.printf("warning: %s: %s will not run: %v. %s",
					ref.namespace.Name, ref.object(), err, ref.namespace.planFix("archives"))
			}
		}
	}
	if len(done) > 0 {
		c.copied++
		c.bytes += file.Size()
	}
	return nil
}

func download(ctx context.Context, from blobs.Remote, id string) (*blobs.Spooled, error) {
	content, err := from.Open(ctx, id)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	return blobs.Spool("", content)
}
