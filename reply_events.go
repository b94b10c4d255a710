package resilientmcp

import (
	"bytes"
	"cmp"
	"errors"

	"github.com/resilientmcp/resilientmcp/internal/sse"
)

// keepAliveEvent names the events of ours that have no data. Old versions of
// go-sdk end the session over one that has no name either.
const keepAliveEvent = "keepalive"

// replyOver is the end of a stream that has answered every request. It is never
// reported, and never modified.
var replyOver = &failure{cause: causeReply}

// advance reads one event of a framed reply into x.ready, which stays empty if
// the event is not for the client. The end of the stream is a failure.
func (c *call) advance(x *exchange) *failure {
	if x.ready = nil; x.whole {
		return c.broken(x, errEnded)
	}
	if !x.isSSE {
		if f := c.readStart(x); f != nil || x.whole {
			return f
		}
	}
	ev, err := x.buf.events.Next()
	switch {
	case ev != nil:
		return c.acceptEvent(x, ev, err == nil)
	case errors.Is(err, sse.ErrTooLarge):
		return c.broken(x, err)
	case c.open == 0 && c.kind != kindListen:
		return replyOver
	case x.stray != nil:
		return x.stray
	}
	return c.broken(x, errEnded)
}

// acceptEvent makes x ready with what the client may have of ev.
func (c *call) acceptEvent(x *exchange, ev *sse.Event, terminated bool) *failure {
	var (
		msgs   [][]byte
		flaw   error
		intact = !ev.Unknown // or it is the text of a page
		named  = ev.Name != "" && ev.Name != "message"
	)
	if len(ev.Data) > 0 {
		msgs, intact, flaw = c.vet(x, ev.Data)
	}
	switch {
	case len(msgs) > 0 && named:
		x.note("a message came as another type of event")
		ev.Name, intact = "", false
	case len(msgs) > 0:
	case !terminated:
		return nil // half an event
	case named && ev.Name != "error":
		// Clients skip these. An endpoint event opens an HTTP+SSE stream.
		x.finite = x.finite || ev.Name == "endpoint"
		if len(ev.Data) > 0 && !errors.Is(flaw, errTooDeep) {
			msgs, intact, flaw = [][]byte{ev.Data}, true, nil
		}
	case errors.Is(flaw, errTooDeep) && c.open > 0 && c.kind != kindSubscribe:
		return c.broken(x, flaw)
	}
	if flaw != nil {
		x.note("it had an event that was not a message for the client")
	}
	if ev.Retry > 0 {
		c.serverRetry = ev.Retry
	}
	if ev.HasID {
		c.progressed = c.progressed || ev.ID != c.cursor.id
		if c.cursor = (cursor{ev.ID, c.generation()}); c.generation() > 0 {
			ev.ID, intact = c.cursor.eventID(), false
		}
	}
	if x.ready = ev.Raw; !intact || ev.Irregular {
		x.ready = eventsLike(ev, msgs)
	}
	c.reportRepair(x)
	return nil
}

// asEvents returns an event for each message.
func asEvents(msgs ...[]byte) []byte { return eventsLike(&sse.Event{}, msgs) }

// eventsLike returns an event for each message, with the name of like. The last
// also has its id and retry, which are kept even if there is no message.
func eventsLike(like *sse.Event, msgs [][]byte) (events []byte) {
	last := sse.Event{Name: cmp.Or(like.Name, "message"), ID: like.ID, HasID: like.HasID, Retry: like.Retry}
	if len(msgs) == 0 {
		if last.Name = keepAliveEvent; !last.HasID && last.Retry == 0 {
			return nil
		}
		return sse.Append(nil, last)
	}
	for _, msg := range msgs[:len(msgs)-1] {
		events = sse.Append(events, sse.Event{Name: last.Name, Data: msg})
	}
	last.Data = msgs[len(msgs)-1]
	return sse.Append(events, last)
}

// readAhead reads a stream up to its response, for the calls whose outcome must be
// known before any header is delivered. It stops early if the server has a question.
func (c *call) readAhead(x *exchange) *failure {
	ahead := bytes.Clone(x.ready)
	for c.open > 0 {
		if f := c.advance(x); f != nil {
			return f
		}
		if c.own {
			continue
		}
		if ahead = append(ahead, x.ready...); c.asked || len(ahead) > smallBuffer {
			break
		}
	}
	x.ready = ahead
	return nil
}
