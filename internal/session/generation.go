package session

import (
	"sync"
	"sync/atomic"
)

// A Generation is one session on the server. The client's own is number zero.
type Generation struct {
	N       int
	ID      string
	cookies atomic.Pointer[Jar] // cookies is nil without any. Writers hold mu.

	toolRuns  atomic.Int64   // toolRuns counts the tool calls that may have run in it.
	toolCalls sync.WaitGroup // toolCalls counts those in progress. It grows only while the generation is current.
	hadDoubt  atomic.Bool    // hadDoubt is true if a write has failed in it as one that may have run.

	StreamRefused atomic.Bool // StreamRefused is set if it has no listening stream.

	Refusals Refusals
	History  History

	mu sync.Mutex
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

// AwaitToolCalls returns once no tool call is in progress in g, which must have been replaced.
func (g *Generation) AwaitToolCalls() { g.toolCalls.Wait() }
