package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/sse"
)

// This file takes the server's messages to the host.

// lingerTime is how long a stream is read after its response. One that ends by
// itself leaves its connection fit for the next request.
const lingerTime = time.Second

var errNoResponse = errors.New("the server's reply ended without the response")

// exchange sends c's request and relays the reply. Unless c is cancelled, it has
// its answer when exchange returns.
func (b *bridge) exchange(ctx context.Context, c *call) {
	reply := b.post(ctx, c.request)
	if !reply.OK() {
		b.fail(c, reply.Failure())
		return
	}
	defer reply.Response.Body.Close()
	if c.request.Method == mcp.Initialize {
		b.session.setOpening(reply.Response.Header.Get(mcp.HeaderSession))
	}

	var err error
	if wire.IsStream(reply.Response) {
		err = wire.ReadEvents(reply.Response.Body, b.client.MaxMessageSize, func(event *sse.Event) {
			b.relayEvent(event, c)
		})
	} else {
		err = b.relayBody(reply.Response.Body, c)
	}
	if b.calls.holds(c) {
		b.fail(c, reply.FailureOf(cmp.Or(err, errNoResponse)))
	}
}

func (b *bridge) relayBody(body io.Reader, c *call) error {
	data, err := io.ReadAll(body) // the transport has held it to the size limit
	if err != nil {
		return err
	}
	b.relay(data, c)
	return nil
}

func (b *bridge) relayEvent(event *sse.Event, c *call) {
	if len(event.Data) > 0 && (event.Name == "" || event.Name == "message") {
		b.relay(event.Data, c)
	}
}

// relay gives the host the messages in data, which came in the reply to c, or on
// the listening stream if c is nil.
func (b *bridge) relay(data []byte, c *call) {
	messages, err := wire.Parse(data)
	if err != nil {
		b.client.Logger.Info("resilientmcp: dropped what is not JSON")
	}
	for _, m := range messages {
		switch {
		case m.IsResponse():
			b.relayResponse(m, c)
		case m.Method == "":
			b.client.Logger.Info("resilientmcp: dropped what is not a message")
		case m.IsRequest():
			b.relayQuestion(m)
		default:
			b.relayNotification(m)
		}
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
		b.questions.remove(wire.ID(m.Params.Get("requestId").Raw))
	}
	b.output.write(m.Raw)
}

// relayResponse learns from a result before the host can act on it.
func (b *bridge) relayResponse(m wire.Message, c *call) {
	if c == nil || !c.request.ID.Equal(m.ID) {
		c = b.calls.find(m.ID)
	}
	if c == nil || !b.calls.take(c) {
		b.client.Logger.Debug("resilientmcp: dropped a response that no request awaits")
		return
	}
	if m.Result.IsObject() {
		switch c.request.Method {
		case mcp.Initialize:
			b.establishSession(m.Result.Get("protocolVersion").Str)
		case mcp.ListTools:
			b.tools.learn(m.Result)
		}
	}
	b.output.write(m.Raw)
	c.done()
	time.AfterFunc(lingerTime, c.cancel)
}

// fail answers c with failure, unless it is answered or cancelled.
func (b *bridge) fail(c *call, failure wire.Error) {
	if !b.calls.take(c) {
		return
	}
	defer c.done()
	if c.request.Method == mcp.SubscriptionsListen && b.ctx.Err() != nil {
		b.output.write(endOfSubscription(c.request.ID))
		return
	}
	// A refused probe is how a client learns the server's era.
	if c.request.Method != mcp.Discover {
		b.client.Logger.Warn("resilientmcp: request failed", "method", c.request.Method, "error", failure.Message)
	}
	b.output.write(failure.Response(c.request.ID))
}

// endOfSubscription returns the result that a server sends when it shuts down in good order.
func endOfSubscription(id wire.ID) []byte {
	result := fmt.Appendf(nil, `{"resultType":"complete","_meta":{"io.modelcontextprotocol/subscriptionId":%s}}`, id)
	return jsonrpc.NewResult(string(id), result)
}
