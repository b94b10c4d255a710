package connection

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

// This file has the requests that a Conn makes by itself, before 2026-07-28:
// the GET for the listening stream, and the DELETE that ends a session.

const (
	// The transport reconnects by itself. It ends the stream only for a 401 or a
	// redirect, and the waits before the next GET grow between these two.
	firstListenWait = time.Second
	maxListenWait   = time.Minute

	deleteTime = 2 * time.Second
)

// establishSession follows the result of initialize.
func (c *Conn) establishSession(version string) {
	ctx, cancel := context.WithCancel(c.ctx)
	answered := make(chan struct{})
	established, replaced := c.session.establish(version, listener{cancel, answered})
	if c.receive == nil {
		close(answered)
	} else {
		go c.listen(ctx, established, sync.OnceFunc(func() { close(answered) }))
	}
	if replaced.Session == established.Session {
		return
	}
	c.deletes.Go(func() { c.deleteSession(replaced) })
}

// listen relays the listening stream until ctx ends. It calls answered after each GET.
func (c *Conn) listen(ctx context.Context, who Identity, answered func()) {
	lastEvent, wait := "", firstListenWait
	for ctx.Err() == nil {
		start := time.Now()
		reply := c.openStream(ctx, who, lastEvent)
		answered()
		if reply.OK() {
			lastEvent = c.relayListening(reply.Response, lastEvent)
		} else {
			c.reportNotListening(ctx, reply)
		}
		if reply.Status() == http.StatusMethodNotAllowed {
			return
		}
		if time.Since(start) > wait {
			wait = firstListenWait
		}
		select {
		case <-time.After(wait):
		case <-c.nextLogin(reply):
		case <-ctx.Done():
		}
		wait = min(2*wait, maxListenWait)
	}
}

// nextLogin returns a channel that is ready when the login that a GET lacked may have
// been given, or nil if the GET lacked none.
func (c *Conn) nextLogin(reply *relay.Reply) <-chan struct{} {
	if reply.Status() != http.StatusUnauthorized {
		return nil
	}
	select {
	case <-c.answered: // it came too early to tell
	default:
	}
	return c.answered
}

// OpenStream sends one GET for the listening stream, whose body is the caller's to close.
func (c *Conn) OpenStream(ctx context.Context) *relay.Reply {
	return c.openStream(ctx, c.Identity(), "")
}

func (c *Conn) openStream(ctx context.Context, who Identity, lastEvent string) *relay.Reply {
	header := who.header()
	header.Set("Accept", mcp.SSE)
	mcp.SetHeader(header, mcp.HeaderLastEvent, lastEvent)
	return c.client.Send(ctx, relay.Request{Method: http.MethodGet, Header: header})
}

// relayListening relays one stream, and returns the id of the last event so far.
func (c *Conn) relayListening(resp *http.Response, lastEvent string) string {
	defer resp.Body.Close()
	// However the stream ends, another follows.
	_ = wire.ReadEvents(resp.Body, c.client.MaxMessageSize, func(event *sse.Event) {
		if event.HasID {
			lastEvent = event.ID
		}
		c.dispatchEvent(event, c.receive)
	})
	return lastEvent
}

func (c *Conn) reportNotListening(ctx context.Context, reply *relay.Reply) {
	failure := reply.Failure()
	if ctx.Err() == nil && reply.Status() != http.StatusMethodNotAllowed {
		c.client.Logger.Warn("resilientmcp: not listening", "error", failure.Message)
	}
}

// deleteSession works after the Conn has stopped.
func (c *Conn) deleteSession(who Identity) {
	if who.Session == "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), deleteTime)
	defer cancel()
	Delete(ctx, c.client, who)
}

// Delete ends a session. Its failure is no fault: servers end idle sessions by themselves.
func Delete(ctx context.Context, client *relay.Client, who Identity) {
	reply := client.Send(ctx, relay.Request{Method: http.MethodDelete, Header: who.header()})
	if reply.Response != nil {
		reply.Response.Body.Close()
	}
}
