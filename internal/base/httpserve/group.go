package httpserve

import (
	"net"
	"net/http"
	"sync"
)

// Group makes the connections of many listeners, such as those of all sandboxes, share one memory budget for unfinished
// requests. The zero value is ready to use.
type Group struct {
	once  sync.Once
	conns *guardedListener
}

// maxIdleInGroup is the number of connections from which a group closes those that have been idle the longest.
const maxIdleInGroup = 2000

// Guard sets server's ConnContext and ConnState, and returns the listener that it is to serve in place of l.
func (g *Group) Guard(server *http.Server, l net.Listener) net.Listener {
	g.once.Do(func() {
		g.conns = &guardedListener{Clients: Clients{Max: maxIdleInGroup}, conns: map[*client]struct{}{}}
	})
	trackClients(server)
	return groupListener{Listener: l, group: g.conns}
}

type groupListener struct {
	net.Listener
	group *guardedListener
}

// Accept refuses no connection, or one sandbox with many running calls could shut the others out.
func (l groupListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	g := l.group
	c := &client{Conn: conn, listener: g}
	accepted := g.clock.Add(1)
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.conns) >= g.Max && accepted%int64(g.Max/20) == 0 { // evictLocked closes that many at once
		g.evictLocked()
	}
	g.conns[c] = struct{}{}
	return c, nil
}
