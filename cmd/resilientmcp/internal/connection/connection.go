// Package connection owns a connection to an MCP server at the level of messages:
// send one, receive those that come, and close. It keeps the session id and the
// version, and gives each message the HTTP of its protocol:
//
//	                   session protocol       stateless protocol
//	version header     initialize's result    the request's _meta
//	other headers      Mcp-Session-Id         Mcp-Method, Mcp-Name, Mcp-Param-*
//	server's messages  a GET that Conn sends  the client's subscriptions/listen
//	cancellation       is sent                only closes the request's stream
package connection

import (
	"context"
	"errors"
	"net/http"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/inflight"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/relay"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/sse"
)

// A Conn is one client's connection to the server. It is safe for concurrent use.
type Conn struct {
	client  *relay.Client
	receive func(wire.Message)

	ctx  context.Context // ends the listening stream
	stop context.CancelFunc

	// answered gets a token, if it has room, for each request that has a result.
	answered chan struct{}

	session session
	params  paramHeaders
	deletes inflight.Group // of the sessions that were replaced
}

// New returns a Conn that sends through client, and has sent nothing yet.
//
// receive gets the server's messages, but for the response in a request's own reply.
// It may block, which holds up the stream that brought the message. If it is nil,
// such messages are dropped and no listening stream is opened.
func New(ctx context.Context, client *relay.Client, receive func(wire.Message)) *Conn {
	c := &Conn{client: client, receive: receive, answered: make(chan struct{}, 1)}
	c.ctx, c.stop = context.WithCancel(ctx)
	return c
}

// Join returns a Conn in a session that exists already. It receives nothing.
func Join(client *relay.Client, who Identity) *Conn {
	c := New(context.Background(), client, nil)
	c.session.identity = who
	return c
}

// Identity returns the session id and the version that are in use.
func (c *Conn) Identity() Identity { return c.session.current() }

// Expect tells c of a request that it will be given, so that the notifications
// which follow it have its protocol even if they are sent first.
func (c *Conn) Expect(request wire.Message) { c.session.noteVersion(request) }

// Send sends a notification or a response.
func (c *Conn) Send(ctx context.Context, m wire.Message) error {
	switch {
	case m.Method == mcp.Initialized:
		c.session.awaitListening(ctx)
	case m.Method == mcp.Cancelled && c.Identity().Version >= mcp.FirstStatelessVersion:
		return nil // that protocol cancels a request by closing its stream
	}
	reply := c.post(ctx, m)
	if !reply.OK() {
		return errors.New(reply.Failure().Message)
	}
	reply.Response.Body.Close()
	return nil
}

// Close stops listening, and deletes the session.
func (c *Conn) Close() {
	c.stop()
	c.deleteSession(c.session.end())
	c.deletes.Wait(context.Background(), deleteTime)
}

type unattendedKey struct{}

// Unattended returns a context for requests that no user waits for, and that have nobody log in.
func Unattended(ctx context.Context) context.Context {
	return context.WithValue(ctx, unattendedKey{}, true)
}

// post sends m with the headers of its protocol.
func (c *Conn) post(ctx context.Context, m wire.Message) *relay.Reply {
	header := c.session.headerFor(m)
	header.Set("Content-Type", mcp.JSON)
	header.Set("Accept", mcp.AcceptBoth)
	if mcp.IsStateless(header) {
		mirrorMessage(header, m)
		c.params.mirrorArguments(header, m)
	}
	request := relay.Request{Method: http.MethodPost, Header: header, Payload: m.Payload()}
	request.MayAskUser = m.IsRequest() && m.Method != mcp.Discover && ctx.Value(unattendedKey{}) == nil
	return c.client.Send(ctx, request)
}

// dispatchEvent gives handle the messages of an event.
func (c *Conn) dispatchEvent(event *sse.Event, handle func(wire.Message)) {
	if wire.HoldsMessages(event) {
		c.dispatch(event.Data, handle)
	}
}

// dispatch gives handle the messages in data, which are valid until it returns.
func (c *Conn) dispatch(data []byte, handle func(wire.Message)) {
	messages, err := wire.Parse(data)
	if err != nil {
		c.client.Logger.Info("resilientmcp: dropped what is not JSON")
	}
	for _, m := range messages {
		if m.Method == "" && !m.IsResponse() {
			c.client.Logger.Info("resilientmcp: dropped what is not a message")
			continue
		}
		handle(m)
	}
}
