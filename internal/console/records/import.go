package records

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/tenon-faas/tenon/internal/auth/account"
	"github.com/tenon-faas/tenon/internal/call/async"
	"github.com/tenon-faas/tenon/internal/record/audit"
	"github.com/tenon-faas/tenon/internal/record/usage"
)

// serveImport reads a Plan from the request's body, and then the records.
func (s *Server) serveImport(w http.ResponseWriter, r *http.Request) {
	s.importing.Lock()
	defer s.importing.Unlock()
	added, err := s.importAll(r.Context(), r.Body)
	_, _ = io.Copy(io.Discard, r.Body) // a client that is still sending would not read the answer
	writeResult(w, added, err)
}

// importer is one import under way.
type importer struct {
	*Server
	Plan
	// sameStreams is set if the export was made from the streams that it is now imported into.
	sameStreams bool
	usage       *usage.Import
	trail       *audit.Import
	calls       map[string]*async.Import
	// newest says, by tenant, whether this export began later than any whose calls were imported before.
	newest map[string]bool
}

func (s *Server) importAll(ctx context.Context, body io.Reader) (Added, error) {
	i := &importer{
		Server: s, usage: s.usage.Import(), trail: s.trail.Import(),
		calls: map[string]*async.Import{}, newest: map[string]bool{},
	}
	head := json.NewDecoder(io.LimitReader(body, maxHead))
	if err := head.Decode(&i.Plan); err != nil {
		return nil, fmt.Errorf("the import starts with no plan: %w", err)
	}
	for name, move := range i.Moves {
		if !isSubjectToken(move.From) || !isSubjectToken(move.To) {
			return nil, fmt.Errorf("the import gives no UIDs for %.80q", name)
		}
	}
	id, err := s.id(ctx)
	if err != nil {
		return nil, err
	}
	i.sameStreams = id == i.Source.Streams
	added := Added{}
	err = EachLine(io.MultiReader(head.Buffered(), body), func(line Line, _ []byte) error {
		missing, err := i.add(ctx, line)
		if missing {
			added[line.Kind]++
		}
		return err
	})
	if err = errors.Join(err, i.usage.Finish(ctx)); err != nil {
		return nil, err
	}
	return added, i.markCalls(ctx)
}

// EachLine calls visit with each record, both decoded and as text. It skips blank lines.
func EachLine(from io.Reader, visit func(line Line, text []byte) error) error {
	lines := bufio.NewScanner(from)
	lines.Buffer(nil, MaxLine)
	for number := 1; lines.Scan(); number++ {
		if len(lines.Bytes()) == 0 {
			continue
		}
		var line Line
		if json.Unmarshal(lines.Bytes(), &line) != nil { // its error could quote a tenant's data
			return errors.Join(fmt.Errorf("line %d is no record", number), lines.Err())
		}
		if err := visit(line, lines.Bytes()); err != nil {
			return err
		}
	}
	return lines.Err()
}

// add stores one record, and reports whether it was missing.
func (i *importer) add(ctx context.Context, line Line) (added bool, err error) {
	if !isSubjectToken(line.Tenant) {
		return false, fmt.Errorf("%.80q is no name of a tenant", line.Tenant)
	}
	move := i.Moves[line.Tenant]
	switch line.Kind {
	case Usage:
		added, err = i.usage.Add(ctx, line.Tenant, move.To, line.Data)
	case Audit:
		added, err = i.trail.Add(ctx, line.Tenant, move.From, move.To, line.Data)
	case Call:
		added, err = i.addCall(ctx, line, move)
	case Owner:
		var record account.Record
		if err = json.Unmarshal(line.Data, &record); err == nil {
			record.Imported = true
			err = i.owners.Add(ctx, line.Tenant, record)
		}
	default:
		err = errors.New("this Tenon does not know that kind; upgrade it")
	}
	if err != nil {
		return false, fmt.Errorf("%s: a record of the kind %.20q: %w", line.Tenant, line.Kind, err)
	}
	return added, nil
}

// markSubject is the subject, in the stream "imports", of the time up to which a tenant's calls have been imported.
func markSubject(move Move) string { return string(move.From) + "." + string(move.To) }

// addCall imports a record of a stored call. It skips calls that this installation has had before: one that has run
// and expired since is missing here, and would run again.
func (i *importer) addCall(ctx context.Context, line Line, move Move) (bool, error) {
	if move.To == "" || move.To == move.From && i.sameStreams {
		return false, nil
	}
	if i.calls[line.Tenant] == nil {
		var after time.Time
		mark, err := i.imports.Latest(ctx, markSubject(move))
		if mark != nil {
			err = after.UnmarshalText(mark.Data)
		}
		if err != nil {
			return false, err
		}
		i.calls[line.Tenant] = i.Server.calls.Import(move.From, move.To, after)
		i.newest[line.Tenant] = i.Source.Began.After(after)
	}
	return i.calls[line.Tenant].Add(ctx, line.Data)
}

// markCalls records that the calls up to the export's time have been imported.
func (i *importer) markCalls(ctx context.Context) error {
	for name, newest := range i.newest {
		if !newest {
			continue
		}
		began := []byte(i.Source.Began.Format(time.RFC3339Nano))
		if _, err := i.imports.Append(ctx, markSubject(i.Moves[name]), "", began); err != nil {
			return err
		}
	}
	return nil
}
