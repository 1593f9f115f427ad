package router

// followOwnRoute gives a call by name the variables of the function's route that matches its path, if one does. It
// returns how many leading bytes of the path the function does not see. As at its public URLs, the function sees the
// whole of a path without the tenant's prefix, and only the rest of one with it.
func (c *call) followOwnRoute() (strip int) {
	rt, added, underPrefix := c.router.routes.MatchFunction(c.namespace, c.function, c.path)
	if rt == nil {
		return 0
	}
	covered := rt.Pattern.SplitDecoded(added+c.path, added+c.in.URL.Path, c.addParam)
	if !underPrefix {
		return 0
	}
	return c.stripFor(rt, covered)
}
