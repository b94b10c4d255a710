package reply

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/request"
	"github.com/resilientmcp/resilientmcp/internal/sse"
)

// This file reads a reply that is a stream of events.

// lineWait is the least time that the server has for more of a line that it has begun.
const lineWait = 5 * time.Second

// streamOver is the end of a stream that has answered every request. It is never
// reported.
var streamOver = &fault.Failure{Cause: fault.CauseReply, Flaw: errEnded, IsCut: true}

func (r *Reader) startEvents() {
	if r.label != mcp.SSE {
		r.messages.noteRepair("its content type was wrong")
	}
	r.events.ResetFiller((*eventSource)(r), &r.buf.Buffer, r.limit)
	r.isSSE, r.Framed = true, true
}

// An eventSource feeds the SSE reader. To that, any end of the body is an orderly
// one, so that it hands over an event that lacks its blank line.
type eventSource Reader

func (s *eventSource) Fill() error {
	r := (*Reader)(s)
	var complete func() bool
	if r.buf.Len() > 0 && r.req.Pending.Open() > 0 {
		complete = r.holdsLastResponse
	}
	if r.buf.Len() > 0 && !bytes.HasSuffix(r.buf.Bytes(), []byte("\n")) {
		r.awaitRestOfLine()
	}
	r.fill(complete)
	if r.Ended() {
		return io.EOF
	}
	return nil
}

// awaitRestOfLine keeps a resumed stream from counting as silent while a large message arrives.
func (r *Reader) awaitRestOfLine() {
	if errors.Is(r.cause, fault.ErrSilent) || errors.Is(r.cause, fault.ErrResumeTimeout) {
		r.Limit(max(r.left, lineWait), r.cause)
	}
}

// holdsLastResponse reports whether the event that has begun to arrive already has
// the last response, so that there is no need to wait for its end.
func (r *Reader) holdsLastResponse() bool {
	var value scanned
	open := r.req.Pending.Open()
	for rest := sse.Parse(r.buf.Bytes()).Data; open > 0; rest = rest[value.end:] {
		value.scan(rest, nil)
		if value.flaw != nil {
			return false
		}
		for _, m := range value.msgs {
			if isResponse(m) && r.messages.awaits(m.ID) || m.Error.Exists() && m.ID == "" {
				open--
			}
		}
	}
	return true
}

// Advance reads one event of a framed reply into Ready, which stays empty if the
// event is not for the client. The end of the stream is a failure.
func (r *Reader) Advance() *fault.Failure {
	r.Ready = nil
	r.messages.got.reset() // An idle stream must not hold on to its last message.
	if !r.isSSE && !r.Whole {
		f := r.readStart()
		if f != nil || r.Whole {
			return f
		}
	}
	if r.Whole {
		return r.end()
	}
	if r.endsAfterResponse() {
		return streamOver
	}
	ev, err := r.events.Next()
	switch {
	case ev != nil:
		return r.acceptEvent(ev, err == nil)
	case errors.Is(err, sse.ErrTooLarge):
		return r.broken(err)
	case r.messages.unmatchedError != nil:
		return r.adoptUnmatchedError()
	}
	return r.end()
}

// endsAfterResponse reports whether nothing follows the last response, as is usual.
func (r *Reader) endsAfterResponse() bool {
	if r.req.Pending.Open() > 0 || r.req.Kind == request.GETStream || r.buf.Len() > 0 {
		return false
	}
	r.fill(nil)
	return r.Ended() && r.buf.Len() == 0
}

// end returns the failure that the end of the stream is.
func (r *Reader) end() *fault.Failure {
	switch {
	case r.req.Pending.Open() == 0 && r.req.Kind != request.GETStream:
		return streamOver
	case r.messages.stray != nil:
		return r.messages.stray
	}
	f := r.broken(errEnded)
	endedInOrder := f.Err == nil && errors.Is(f.Flaw, errEnded)
	if junk := r.messages.junk; junk != nil && endedInOrder && !r.messages.sawMessage {
		junk.IsCut = true
		return junk
	}
	return f
}

// adoptUnmatchedError makes the error that named no request the answer, since no other came.
func (r *Reader) adoptUnmatchedError() *fault.Failure {
	r.Whole = true
	r.acceptData(r.messages.unmatchedError)
	if doubt := r.messages.got.doubt; doubt != nil {
		r.messages.acceptAgain = r.adoptUnmatchedError
		return doubt
	}
	r.Ready = AsEvents(r.messages.got.msgs...)
	r.messages.reportRepair()
	return nil
}

// EventID returns the id of the latest event as the server sent it, or "" if that has none.
func (r *Reader) EventID() string { return r.messages.eventID }

// acceptEvent makes r ready with what the client may have of ev.
func (r *Reader) acceptEvent(ev *sse.Event, terminated bool) *fault.Failure {
	if ev.Name == "endpoint" && r.req.Kind == request.Handshake {
		return r.broken(errHTTPSSE)
	}
	r.messages.eventID = ev.ID
	if terminated || !r.wouldComeAgain(ev) {
		r.acceptData(ev.Data)
	}
	got := &r.messages.got
	if got.doubt != nil {
		r.messages.acceptAgain = func() *fault.Failure { return r.acceptEvent(ev, terminated) }
		return got.doubt
	}
	intact := got.intact && !ev.Unknown && !ev.Irregular
	named := ev.Name != "" && ev.Name != "message"
	switch {
	case len(got.msgs) > 0 && named:
		r.messages.noteRepair("a message came as another type of event")
		ev.Name, intact = "", false
	case len(got.msgs) > 0:
	case !terminated:
		// It is half an event, of which only a whole retry line counts.
		ev.HasID, intact = false, false
		got.flaw = nil
		if ev.Retry == 0 || !bytes.HasSuffix(ev.Raw, []byte("\n")) {
			return nil
		}
	case named && ev.Name != "error" && got.flaw != nil && !errors.Is(got.flaw, jsonrpc.ErrTooDeep):
		// Clients skip these. An endpoint event opens an HTTP+SSE stream.
		r.Finite = r.Finite || ev.Name == "endpoint"
		got.msgs, got.flaw, intact = [][]byte{ev.Data}, nil, !ev.Irregular
	case errors.Is(got.flaw, jsonrpc.ErrTooDeep) && r.req.Pending.Open() > 0 && r.req.Kind != request.Subscription:
		return r.broken(got.flaw)
	}
	if got.flaw != nil {
		r.messages.noteRepair("it had an event that was not a message for the client")
	}

	if !terminated && !bytes.HasSuffix(ev.Raw, []byte("\n")) && !errors.Is(r.err, io.EOF) {
		ev.HasID, ev.Retry = false, 0 // The cut may have shortened either.
	}
	if (ev.HasID || ev.Retry > 0) && r.hooks.Position(ev) {
		intact = false
	}
	r.Ready = ev.Raw
	if !intact {
		r.Ready = eventsLike(ev, got.msgs)
	}
	r.messages.reportRepair()
	return nil
}

// wouldComeAgain reports whether a resume may replay an event that was cut before its end. Its id
// may be missing or short, so only a response is safe to deliver, since nothing follows that.
func (r *Reader) wouldComeAgain(ev *sse.Event) bool {
	idMayBeShort := ev.HasID && !bytes.HasSuffix(ev.Raw, []byte("\n"))
	if !r.hooks.WillResume() && !idMayBeShort {
		return false
	}
	var value scanned
	value.scan(ev.Data, nil)
	return value.flaw != nil || !slices.ContainsFunc(value.msgs, func(m jsonrpc.Message) bool { return isResponse(m) && (!m.HasMethod || r.messages.awaits(m.ID)) })
}

// acceptData accepts the messages in an event's data. It has more than one value
// if a server has left out the blank line between two events.
func (r *Reader) acceptData(data []byte) {
	value, got := &r.messages.value, &r.messages.got
	for len(data) > 0 {
		value.scan(data, nil)
		r.messages.accept(data)
		data = skipSpace(data[value.end:])
		if len(data) == 0 || value.flaw != nil || got.doubt != nil {
			return
		}
		r.messages.noteRepair("other text followed a message")
		got.intact = false
	}
}

// ReadAhead reads a stream up to its response, for the calls whose outcome must be
// known before any header is delivered. It stops early once enough says so.
func (r *Reader) ReadAhead(enough func(ahead []byte) bool) *fault.Failure {
	ahead := bytes.Clone(r.Ready)
	for r.req.Pending.Open() > 0 && !enough(ahead) {
		f := r.Advance()
		if f != nil {
			return f
		}
		ahead = append(ahead, r.Ready...)
	}
	r.Ready = ahead
	return nil
}

// AsEvents returns an event for each message.
func AsEvents(msgs ...[]byte) []byte { return eventsLike(&sse.Event{}, msgs) }

// KeepAlive returns an event that has only an id.
func KeepAlive(id string) []byte { return eventsLike(&sse.Event{ID: id, HasID: true}, nil) }

// eventsLike returns an event for each message, with the name of like. The last
// also has its id and retry, which are kept even if there is no message.
func eventsLike(like *sse.Event, msgs [][]byte) (events []byte) {
	last := sse.Event{Name: cmp.Or(like.Name, "message"), ID: like.ID, HasID: like.HasID, Retry: like.Retry}
	if len(msgs) == 0 {
		if !last.HasID && last.Retry == 0 {
			return nil
		}
		last.Name = sse.KeepAlive
		return sse.Append(nil, last)
	}
	for _, msg := range msgs[:len(msgs)-1] {
		events = sse.Append(events, sse.Event{Name: last.Name, Data: msg})
	}
	last.Data = msgs[len(msgs)-1]
	return sse.Append(events, last)
}
