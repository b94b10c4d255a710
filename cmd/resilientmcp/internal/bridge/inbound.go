package bridge

import (
	"fmt"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/connection"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
)

// This file takes the server's messages to the host.

// receive relays a message that is not the response in a request's own reply.
func (b *bridge) receive(m wire.Message) {
	switch {
	case m.IsResponse():
		b.relayStrayResponse(m)
	case m.IsRequest():
		b.relayQuestion(m)
	default:
		b.relayNotification(m)
	}
}

func (b *bridge) relayQuestion(m wire.Message) {
	answerable := b.questions.add(m.ID)
	if !answerable {
		b.refuseQuestion(m.ID)
		return
	}
	b.output.write(m.Raw)
}

func (b *bridge) relayNotification(m wire.Message) {
	if m.Method == mcp.Cancelled {
		b.questions.remove(m.Param("requestId").Raw)
	}
	b.output.write(m.Raw)
}

// relayStrayResponse relays a response that came on another stream than its request's.
func (b *bridge) relayStrayResponse(m wire.Message) {
	c := b.calls.find(m.ID)
	if c == nil {
		b.client.Logger.Debug("resilientmcp: dropped a response that no request awaits")
		return
	}
	b.answer(c, connection.Answer{Response: m})
	c.cancel()
}

// answer gives the host the answer to c, unless c is answered or cancelled.
func (b *bridge) answer(c *call, a connection.Answer) {
	if !b.calls.take(c) {
		return
	}
	defer c.done()
	switch method := c.request.Method; {
	case !a.Failed:
	case method == mcp.SubscriptionsListen && b.ctx.Err() != nil:
		b.output.write(endOfSubscription(c.request.ID))
		return
	case method != mcp.Discover: // a refused probe is how a client learns the server's protocol
		b.client.Logger.Warn("resilientmcp: request failed", "method", method, "error", a.Response.Err().ForLog())
	}
	b.output.write(a.Response.Raw)
}

// endOfSubscription returns the result that a server sends when it shuts down in good order.
func endOfSubscription(id string) []byte {
	result := fmt.Appendf(nil, `{"resultType":"complete","_meta":{%q:%s}}`, wire.SubscriptionKey, id)
	return jsonrpc.NewResult(id, result)
}
