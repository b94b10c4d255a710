package session

import (
	"sync"
	"sync/atomic"

	"github.com/resilientmcp/resilientmcp/internal/fault"
)

// A Generation is one session on the server. The client's own is number zero.
type Generation struct {
	N  int
	ID string

	StreamRefused atomic.Bool // StreamRefused is set if it has no listening stream.
	CheckAnswered atomic.Bool // CheckAnswered is set once it has answered the session's check method.

	History History

	cookies atomic.Pointer[Jar] // cookies is nil without any. Writers hold mu.

	mu     sync.Mutex
	checks [2]*Check // There may be one under way for each kind of suspicion.
}

// NewGeneration returns a generation for which the server has set cookies.
func NewGeneration(n int, id string, cookies Jar) *Generation {
	g := &Generation{N: n, ID: id}
	g.keepCookies(cookies)
	return g
}

// Cookies returns those that the server has set for g.
func (g *Generation) Cookies() Jar {
	if jar := g.cookies.Load(); jar != nil {
		return *jar
	}
	return nil
}

func (g *Generation) keepCookies(newer Jar) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if jar := g.Cookies().with(newer); len(jar) > 0 {
		g.cookies.Store(&jar)
	}
}

// A Check asks the server whether it knows a generation, for all calls that wonder.
type Check struct {
	// Results has a failure for each request of the check, or nil for an answer. It
	// is set before Done is closed.
	Results []*fault.Failure
	Done    chan struct{}

	slot int
}

// JoinCheck returns the check that is under way for a suspicion. If there was none,
// the caller leads it, and must call EndCheck.
func (g *Generation) JoinCheck(suspicion fault.Suspicion) (c *Check, leads bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	slot := int(suspicion - fault.Doubt)
	leads = g.checks[slot] == nil
	if leads {
		g.checks[slot] = &Check{Done: make(chan struct{}), slot: slot}
	}
	return g.checks[slot], leads
}

// EndCheck hands the results to all who wait.
func (g *Generation) EndCheck(c *Check, results []*fault.Failure) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.checks[c.slot], c.Results = nil, results
	close(c.Done)
}
