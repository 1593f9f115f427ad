package router

// Outcomes is told how the calls of weighted routes end.
type Outcomes interface{}

// tally comes after every call that has a function. c.route is nil for one that was made by name.
func (c *call) tally() {}
