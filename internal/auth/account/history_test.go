package account

import (
	"strconv"
	"testing"
	"time"
)

func TestPastTheLimitOfRevocationsNoKeyOfAnOlderExportCounts(t *testing.T) {
	exported := time.Now().Add(-time.Minute)
	var r Record
	for n := range maxRevoked {
		r.merge(Record{Revoked: []string{strconv.Itoa(n)}})
	}
	if !r.MayHaveRevoked("0", exported) || r.MayHaveRevoked("kept", exported) {
		t.Errorf("at the limit, the record does not tell revoked keys from others: %+v", r)
	}

	r.merge(Record{Revoked: []string{"last"}})
	if len(r.Revoked) != maxRevoked {
		t.Errorf("the record holds %d ids, want %d", len(r.Revoked), maxRevoked)
	}
	var imported Record
	imported.merge(r)
	later := r.Forgotten.Add(time.Second)
	for where, r := range map[string]Record{"here": r, "in another installation": imported} {
		if !r.MayHaveRevoked("0", exported) {
			t.Errorf("%s, an older export brings back the key that was forgotten", where)
		}
		if !r.MayHaveRevoked("last", later) || r.MayHaveRevoked("kept", later) {
			t.Errorf("%s, the keys of a later export are not told apart", where)
		}
	}
}

func TestAnImportedRecordLiftsNoSuspensionHere(t *testing.T) {
	here := Record{UID: "here", Created: time.Now().Add(-time.Hour), Version: 1}
	suspended := Record{UID: "here", Created: here.Created, Version: 2, Suspended: true}
	imported := Record{UID: "elsewhere", Created: time.Now(), Version: 9, Imported: true}
	for when, views := range map[string][]Record{
		"before": {here, suspended, imported},
		"after":  {here, imported, suspended},
	} {
		var r Record
		for _, view := range views {
			r.merge(view)
		}
		if !r.Suspended {
			t.Errorf("a suspension from %s the import is lost: %+v", when, r)
		}
	}
}
