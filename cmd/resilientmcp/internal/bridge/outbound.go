package bridge

import (
	"context"
	"errors"
	"time"
	"unicode/utf8"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/connection"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/patience"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
)

// This file takes the host's messages to the server. The accept methods run on
// the goroutine that reads the input, which waits for a host that does not
// read, but never for the server.

// notificationTime is how long a notification may hold back what is behind it.
const notificationTime = 30 * time.Second

// acceptLine relays the message in line. The messages of a batch are relayed,
// and so answered, one by one: the protocol has had no batches since 2025-06-18.
func (b *bridge) acceptLine(line []byte) {
	messages, err := wire.Parse(line)
	if !utf8.Valid(line) {
		b.refuseEncoding(messages)
		return
	}
	if err != nil {
		b.refuse("", wire.CodeParseError, "the line is not JSON: "+err.Error())
		return
	}
	if len(messages) == 0 {
		b.refuse("", wire.CodeInvalidRequest, "the batch is empty")
	}
	for _, m := range messages {
		b.acceptMessage(m)
	}
}

func (b *bridge) acceptMessage(m wire.Message) {
	came := time.Now()
	b.output.awaitRoom(b.ctx)
	err := m.Validate()
	switch {
	case err != nil && m.IsResponse():
		b.refuseResponse(m.ID, err.Error())
	case err != nil:
		b.refuse(m.ID, wire.CodeInvalidRequest, err.Error())
	case m.IsRequest():
		b.acceptRequest(m, came)
	case m.IsResponse():
		b.sendResponse(m.ID, m.Raw)
	case m.Method == mcp.Cancelled:
		b.acceptCancellation(m)
	default:
		b.sendWhen(m, b.order.next(m))
	}
}

// refuseEncoding refuses a line that is not UTF-8. If it is JSON all the same, as
// one in a Windows code page is, whoever awaits its messages is told.
func (b *bridge) refuseEncoding(messages []wire.Message) {
	const reason = "the line is not UTF-8"
	if len(messages) == 0 {
		b.refuse("", wire.CodeParseError, reason)
	}
	for _, m := range messages {
		id := checkedID([]byte(m.ID))
		if m.IsResponse() {
			b.refuseResponse(id, reason)
		} else {
			b.refuse(id, wire.CodeParseError, reason)
		}
	}
}

func (b *bridge) refuseLongLine(line longLine) {
	refusal := wire.TooLarge(wire.CodeInvalidRequest, b.client.MaxMessageSize)
	if line.isResponse() {
		b.refuseResponse(line.id(), refusal.ForLog())
		return
	}
	b.refuseWith(line.id(), refusal)
}

// refuse gives the host an error for input that cannot be relayed.
func (b *bridge) refuse(id string, code int64, reason string) {
	b.refuseWith(id, wire.Error{Code: code, Message: reason})
}

func (b *bridge) refuseWith(id string, refusal wire.Error) {
	b.client.Logger.Warn("resilientmcp: input refused", "error", refusal.ForLog())
	b.output.write(refusal.Response(id))
}

// refuseResponse gives the error to both sides. The id is the server's, and the
// host would take it for one of its own.
func (b *bridge) refuseResponse(id string, reason string) {
	b.refuse("", wire.CodeInvalidRequest, reason)
	if jsonrpc.ValidID(id) {
		b.failQuestion(id, "the client's response was refused: "+reason)
	}
}

func (b *bridge) refuseQuestion(id string) { b.failQuestion(id, "the client has gone") }

// failQuestion answers a request of the server's in the host's place.
func (b *bridge) failQuestion(id string, reason string) {
	b.sendResponse(id, wire.Error{Code: resilientmcp.CodeTransportFailure, Message: reason}.Response(id))
}

func (b *bridge) acceptRequest(m wire.Message, came time.Time) {
	admitted := b.pace.admit()
	ctx, cancel := context.WithCancel(b.ctx)
	if b.host.mayAbandon(m) {
		ctx = resilientmcp.ResendUntil(ctx, came.Add(b.client.Patience))
	}
	turn := b.order.next(m)
	answered := func() {}
	if m.Method != mcp.SubscriptionsListen {
		answered = b.awaited.Add()
	}
	c := &call{request: m, cancel: cancel, ended: make(chan struct{}), done: func() {
		turn.done()
		admitted()
		answered()
	}}
	b.calls.add(c)
	b.server.Expect(m)

	b.requests.Go(func() {
		defer close(c.ended)
		defer cancel()
		b.sendRequest(ctx, c, turn)
	})
}

func (b *bridge) sendRequest(ctx context.Context, c *call, t turn) {
	waits, cancel := patience.Bound(ctx)
	defer cancel()
	t.wait(waits)
	if errors.Is(context.Cause(waits), patience.ErrOver) {
		failure := c.request.Payload().Failure(patience.ErrOver.Error(), fault.Data{Advice: patience.Advice})
		b.answer(c, connection.Failure(c.request, failure))
		return
	}
	c.sent = ctx.Err() == nil
	b.server.Call(ctx, c.request, func(a connection.Answer) { b.answer(c, a) })
}

// acceptCancellation closes the request's stream. In the stateless protocol that is
// the cancellation; in the other the server must get the notification too. That
// waits for nothing but its own request, which it must not overtake.
func (b *bridge) acceptCancellation(m wire.Message) {
	c := b.calls.find(m.Param("requestId").Raw)
	if c == nil || !b.calls.take(c) {
		b.sendWhen(m, b.order.afterHandshake())
		return
	}
	c.cancel()
	c.done()
	if c.request.IsStateless() {
		return
	}
	b.awaited.Go(func() {
		<-c.ended
		if c.sent {
			b.sendOneWay(m)
		}
	})
}

func (b *bridge) sendResponse(id string, response []byte) {
	b.questions.remove(id)
	b.sendWhen(wire.NewMessage(response), turn{done: func() {}})
}

// sendWhen sends a notification or a response when it is its turn.
func (b *bridge) sendWhen(m wire.Message, t turn) {
	b.awaited.Go(func() {
		defer t.done()
		t.wait(b.ctx)
		b.sendOneWay(m)
	})
}

// sendOneWay sends a notification or a response, whose failure only the log can tell.
func (b *bridge) sendOneWay(m wire.Message) {
	ctx, cancel := context.WithTimeout(b.ctx, notificationTime)
	defer cancel()
	err := b.server.Send(ctx, m)
	if err != nil && b.ctx.Err() == nil {
		b.client.Logger.Warn("resilientmcp: message lost", "error", err)
	}
}
