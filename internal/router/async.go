package router

// Async stores the calls that ask to be answered later.
type Async interface{}

// postpone reports whether it has answered the call, in place of running it.
func (c *call) postpone(int) bool { return false }

// serveResult reports whether the request was one about a stored call.
func (r *Router) serveResult(*call) bool { return false }
