package backup

import (
	"archive/zip"
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/cli"
	"github.com/tenon-faas/tenon/internal/console/records"
)

const (
	recordsName = "records.jsonl"
	whatRecords = "usage, the audit trail and stored calls"
)

// recordsEntry describes records.jsonl in the manifest.
type recordsEntry struct {
	records.Source
	// SHA256 is the digest of the lines, without their ends.
	Lines  int    `json:"lines"`
	SHA256 string `json:"sha256"`
}

// exportRecords writes records.jsonl. It runs after the objects are read, so the records are at least as new.
func (inst installation) exportRecords(ctx context.Context, w *writer, all bool) error {
	selection := records.Selection{Tenants: map[string]types.UID{}, All: all}
	for _, e := range w.manifest.Tenants {
		selection.Tenants[e.Name] = e.UID
	}
	to, err := w.create(recordsName, zip.Deflate)
	if err != nil {
		return err
	}
	written := &recordsEntry{}
	hash := sha256.New()
	written.Source, err = inst.records.Export(ctx, selection, func(text []byte) error {
		written.Lines++
		hash.Write(text)
		_, err := fmt.Fprintf(to, "%s\n", text)
		return err
	})
	if errors.Is(err, records.ErrUnsupported) { // an older Tenon, as in the backup before an upgrade
		inst.printf("warning: %v", err)
		return nil
	}
	if err != nil {
		return fmt.Errorf("%s: %w; try again, or leave them out with --no-records", whatRecords, err)
	}
	written.SHA256 = hex.EncodeToString(hash.Sum(nil))
	w.manifest.Records = written
	return nil
}

// eachRecord visits the file's records, and then checks their sum.
func (f *exportFile) eachRecord(visit func(line records.Line, text []byte) error) error {
	if f.Records == nil {
		if z := f.entries[recordsName]; z != nil && z.UncompressedSize64 > 0 {
			return errors.New("the manifest does not list it")
		}
		return nil
	}
	content, err := f.open(recordsName)
	if err != nil {
		return err
	}
	defer content.Close()
	hash := sha256.New()
	count := 0
	err = records.EachLine(asUTF8(content), func(line records.Line, text []byte) error {
		count++
		hash.Write(text)
		return visit(line, text)
	})
	if err == nil && (count != f.Records.Lines || hex.EncodeToString(hash.Sum(nil)) != f.Records.SHA256) {
		return errChanged
	}
	return err
}

// importRecords stores the records of the tenants whose objects were all written. If no tenants were named, it stores
// the records of deleted tenants too.
func (i *importer) importRecords(ctx context.Context, arrived []*tenantDiff) error {
	if i.skipRecords || i.file.Records == nil || i.file.Records.Lines == 0 {
		return nil
	}
	plan := records.Plan{Source: i.file.Records.Source, Moves: map[string]records.Move{}}
	for batch := range slices.Chunk(arrived, maxParallel) {
		namespaces := make([]corev1.Namespace, len(batch))
		errs := make([]error, len(batch))
		inParallel(len(batch), func(n int) {
			errs[n] = i.client.Get(ctx, client.ObjectKey{Name: batch[n].Name}, &namespaces[n])
		})
		if err := errors.Join(errs...); err != nil {
			return err
		}
		for n, diff := range batch {
			plan.Moves[diff.Name] = records.Move{From: diff.UID, To: namespaces[n].UID}
		}
	}
	exported := map[string]bool{}
	for _, e := range i.file.Tenants {
		exported[e.Name] = true
	}
	added, err := i.records.Import(ctx, plan, func(to io.Writer) error {
		buffer := bufio.NewWriter(to)
		err := i.file.eachRecord(func(line records.Line, text []byte) (err error) {
			if _, moves := plan.Moves[line.Tenant]; moves || i.everything && !exported[line.Tenant] {
				_, err = fmt.Fprintf(buffer, "%s\n", text)
			}
			return err
		})
		return errors.Join(err, buffer.Flush())
	})
	if err == nil {
		i.printf("New here: %s, %s and %s.", cli.Counted(added[records.Call], "stored call"),
			cli.Counted(added[records.Audit], "audit record"), cli.Counted(added[records.Usage], "usage record"))
	}
	return err
}
