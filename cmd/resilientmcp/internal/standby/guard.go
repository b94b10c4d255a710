package standby

import (
	"context"
	"fmt"
	"maps"
	"sync"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/connection"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/patience"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
)

// A guard keeps a call that was chosen and approved by the stored list from a tool that has changed since.
type guard struct {
	fetching chan struct{} // holds a token while a call fetches the live list

	mu       sync.Mutex
	stored   map[string]tool // nil unless the host has been given a stored list
	relisted map[string]bool // the tools that it has been given live since
	live     map[string]tool // nil while it is not known
	changes  int             // how often the server has said that its list has changed
}

// noteStored follows a stored list that the host is given.
func (g *guard) noteStored(result []byte) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.stored == nil {
		g.stored = map[string]tool{}
	}
	maps.Copy(g.stored, toolsOf(result))
	g.relisted = map[string]bool{}
}

// noteRelisted follows a page of the live list that the host is given.
func (g *guard) noteRelisted(page []byte) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.stored == nil {
		return
	}
	for name, t := range toolsOf(page) {
		g.relisted[name] = true
		if g.live != nil {
			g.live[name] = t
		}
	}
}

// noteChange follows the server's word that its list has changed.
func (g *guard) noteChange() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.live = nil
	g.changes++
}

// expectLive is called before the live list is asked for. noteLive takes it whole, or nil.
func (g *guard) expectLive() (noteLive func(result []byte)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	changes := g.changes
	return func(result []byte) {
		g.mu.Lock()
		defer g.mu.Unlock()
		if result != nil && g.stored != nil && g.changes == changes {
			g.live = toolsOf(result)
		}
	}
}

// relianceOf returns what a request that has just come counts on, or nil if that is nothing stored.
func (g *guard) relianceOf(request wire.Message) *reliance {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.stored == nil || request.Method != mcp.CallTool {
		return nil
	}
	r := &reliance{tool: request.Param("name").Str}
	stored := g.stored[r.tool]
	for name := range request.Param("arguments").ForEach {
		if stored.arguments[name.Str] {
			r.arguments = append(r.arguments, name.Str)
		}
	}
	switch {
	case !g.relisted[r.tool]:
		r.safeHints = stored.safeHints
	case len(r.arguments) == 0:
		return nil
	}
	return r
}

// check says why the call that has r must not be sent, if it must not. It calls fetch unless the live list is known.
func (g *guard) check(ctx context.Context, r *reliance, fetch func() ([]byte, error)) error {
	select {
	case g.fetching <- struct{}{}:
		defer func() { <-g.fetching }()
	case <-ctx.Done():
		return errNoLiveList(context.Cause(ctx))
	}
	g.mu.Lock()
	isKnown, verdict := g.live != nil, r.check(g.live)
	g.mu.Unlock()
	if isKnown {
		return verdict
	}

	noteLive := g.expectLive()
	result, err := fetch()
	if err != nil {
		return errNoLiveList(err)
	}
	noteLive(result)
	return r.check(toolsOf(result))
}

func errNoLiveList(cause error) error {
	return fmt.Errorf("the tool may have changed since it was listed, and there is no list to tell by: %w", cause)
}

// admit returns the failure of a tool call that has r, or reports that the call may go.
func (c *Conn) admit(ctx context.Context, request wire.Message, r *reliance) (failure connection.Answer, admitted bool) {
	if o := c.currentOutage(); o != nil {
		o.noteRequest(request)
		err := o.await(ctx)
		if err != nil {
			return o.notSent(request, err), false
		}
	}

	ctx, cancel := context.WithTimeoutCause(ctx, c.options.Config.WindowOr(coldStartWait), errSilent)
	defer cancel()
	ctx, cancel = patience.Bound(ctx)
	defer cancel()
	err := c.guard.check(ctx, r, func() ([]byte, error) { return toolList.fetch(ctx, c.connection(), request) })
	if err != nil {
		cause, advice := wire.SplitAdvice(err.Error())
		return connection.Failure(request, request.Payload().Failure(cause, fault.Data{Advice: advice})), false
	}
	return connection.Answer{}, true
}
