package bridge

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/relay"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/sse"
)

// This file has the requests that the bridge makes by itself, before 2026-07-28:
// the GET for the listening stream, and the DELETE that ends a session.

const (
	// The transport reconnects by itself. It ends the stream only for a 401 or a
	// redirect, and the waits before the next GET grow between these two.
	firstListenWait = time.Second
	maxListenWait   = time.Minute

	deleteTime = 2 * time.Second
)

// establishSession follows the result of initialize.
func (b *bridge) establishSession(version string) {
	ctx, cancel := context.WithCancel(b.ctx)
	answered := make(chan struct{})
	established, replaced := b.session.establish(version, listener{cancel, answered})
	go b.listen(ctx, established, sync.OnceFunc(func() { close(answered) }))
	if replaced.id == established.id {
		return
	}
	deleted := b.awaited.Add()
	go func() {
		defer deleted()
		b.deleteSession(replaced)
	}()
}

// listen relays the listening stream until ctx ends. It calls answered after each GET.
func (b *bridge) listen(ctx context.Context, who identity, answered func()) {
	lastEvent, wait := "", firstListenWait
	for ctx.Err() == nil {
		header := who.header()
		header.Set("Accept", mcp.SSE)
		if lastEvent != "" {
			header.Set(mcp.HeaderLastEvent, lastEvent)
		}
		start := time.Now()
		reply := b.client.Send(ctx, relay.Request{Method: http.MethodGet, Header: header})
		answered()
		if reply.OK() {
			lastEvent = b.relayListening(reply.Response, lastEvent)
		} else {
			b.reportNotListening(ctx, reply)
		}
		if reply.Status() == http.StatusMethodNotAllowed {
			return
		}
		if time.Since(start) > wait {
			wait = firstListenWait
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
		}
		wait = min(2*wait, maxListenWait)
	}
}

// relayListening relays one stream, and returns the id of the last event so far.
func (b *bridge) relayListening(resp *http.Response, lastEvent string) string {
	defer resp.Body.Close()
	// However the stream ends, another follows.
	_ = wire.ReadEvents(resp.Body, b.client.MaxMessageSize, func(event *sse.Event) {
		if event.HasID {
			lastEvent = event.ID
		}
		b.relayEvent(event, nil)
	})
	return lastEvent
}

func (b *bridge) reportNotListening(ctx context.Context, reply *relay.Reply) {
	failure := reply.Failure()
	if ctx.Err() == nil && reply.Status() != http.StatusMethodNotAllowed {
		b.client.Logger.Warn("resilientmcp: not listening", "error", failure.Message)
	}
}

// deleteSession works after the bridge has stopped. Its failure is no fault:
// servers end idle sessions by themselves.
func (b *bridge) deleteSession(who identity) {
	if who.id == "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), deleteTime)
	defer cancel()
	reply := b.client.Send(ctx, relay.Request{Method: http.MethodDelete, Header: who.header()})
	if reply.Response != nil {
		reply.Response.Body.Close()
	}
}
