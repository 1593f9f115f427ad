package web

import (
	"net/url"

	"github.com/tenon-faas/tenon/internal/call/async"
)

// callList is a page of stored calls, and how it was picked.
type callList struct {
	async.CallPage
	State    async.State
	Function string
}

// callChip leads to the calls in one state.
type callChip struct {
	State      async.State
	Name, Link string
	Count      int
}

// Chips leaves out the rare states while they are empty.
func (l callList) Chips() []callChip {
	all := callChip{Name: "All", Link: l.Link("", "")}
	var chips []callChip
	for _, chip := range []callChip{
		{State: async.Waiting, Name: "Waiting"}, {State: async.Dead, Name: "Dead letters"}, {State: async.Done, Name: "Done"},
		{State: async.Discarded, Name: "Discarded"}, {State: async.Expired, Name: "Expired"},
	} {
		chip.Link, chip.Count = l.Link(chip.State, ""), l.Counts[chip.State]
		if all.Count += chip.Count; chip.Count > 0 || chip.State == l.State || len(chips) < 3 {
			chips = append(chips, chip)
		}
	}
	return append([]callChip{all}, chips...)
}

// Link returns the address of a page with the same function.
func (l callList) Link(state async.State, before string) string {
	query := url.Values{}
	for name, value := range map[string]string{"state": string(state), "function": l.Function, "before": before} {
		if value != "" {
			query.Set(name, value)
		}
	}
	return root + "/calls?" + query.Encode()
}

// Dead returns how many dead letters there are.
func (l callList) Dead() int { return l.Counts[async.Dead] }

// Full reports whether new calls are refused, or soon will be.
func (l callList) Full() bool {
	return l.Held.Calls*10 >= l.Held.CallsLimit*9 || l.Held.Bytes*10 >= l.Held.BytesLimit*9
}

func (s *Site) calls(v *visit) (err error) {
	asked, query := v.URL.Query(), url.Values{}
	for _, name := range []string{"state", "function", "before"} {
		query.Set(name, asked.Get(name))
	}
	list := callList{State: async.State(asked.Get("state")), Function: asked.Get("function")}
	if list.CallPage, err = get[async.CallPage](v, "/calls?"+query.Encode()); err != nil {
		return err
	}
	return v.render("calls", "Stored calls", list)
}

func (s *Site) call(v *visit) error {
	return show[async.StoredCall](v, "call", "Stored call", "/calls/"+url.PathEscape(v.PathValue("id")))
}
