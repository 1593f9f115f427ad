package web

import (
	"net/url"

	"github.com/tenon-faas/tenon/internal/call/async"
)

// callList is a page of stored calls, with the filters that selected it.
type callList struct {
	async.CallPage
	State    async.State
	Function string
}

// callChip is a link to the calls in one state.
type callChip struct {
	State      async.State
	Name, Link string
	Count      int
}

// Chips returns the links that filter by state. It leaves out the rare states while they are empty.
func (l callList) Chips() []callChip {
	all := callChip{Name: "All", Link: l.Link("", "")}
	var chips []callChip
	for _, chip := range []callChip{
		{State: async.Waiting, Name: "Waiting"},
		{State: async.Dead, Name: "Dead letters"},
		{State: async.Done, Name: "Done"},
		{State: async.Discarded, Name: "Discarded"},
		{State: async.Expired, Name: "Expired"},
	} {
		chip.Link = l.Link(chip.State, "")
		chip.Count = l.Counts[chip.State]
		all.Count += chip.Count
		if chip.Count > 0 || chip.State == l.State || len(chips) < 3 {
			chips = append(chips, chip)
		}
	}
	return append([]callChip{all}, chips...)
}

// Link returns the address of another page or state, with the same filter by function.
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
	asked := v.URL.Query()
	query := url.Values{}
	for _, name := range []string{"state", "function", "before"} {
		query.Set(name, asked.Get(name))
	}
	list := callList{State: async.State(asked.Get("state")), Function: asked.Get("function")}
	list.CallPage, err = get[async.CallPage](v, "/calls?"+query.Encode())
	if err != nil {
		return err
	}
	return v.render("calls", "Stored calls", list)
}

func (s *Site) call(v *visit) error {
	return renderFromAPI[async.StoredCall](v, "call", "Stored call", "/calls/"+url.PathEscape(v.PathValue("id")))
}
