package stream

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/reply"
	"github.com/resilientmcp/resilientmcp/internal/report"
	"github.com/resilientmcp/resilientmcp/internal/send"
	"github.com/tidwall/gjson"
)

const (
	subscriptionIDKey  = "io.modelcontextprotocol/subscriptionId"
	subscriptionIDPath = `_meta.io\.modelcontextprotocol/subscriptionId`
)

// A subscription is the source of a subscriptions/listen stream, which the SDKs
// never issue a second time.
type subscription struct {
	loop
	acknowledged bool   // The client has had its one acknowledgement.
	filter       string // filter is what the server last agreed to send, as JSON.

	connections int    // connections counts those that have ended since the last acknowledgement.
	owed        []byte // These events stand for what a gap may have lost.

	answered bool // The client has had its response, or the server's cancellation.
	refused  bool // That was an error.
}

// Subscribe serves subscriptions/listen. Its body must have been loaded.
func Subscribe(c *send.Call, d Delivery) (*http.Response, error) {
	s := &subscription{loop: newLoop(c, d)}
	return s.start(s, func() { s.run(s) })
}

func (s *subscription) prepare() (context.Context, error) { return s.ctx, nil }
func (s *subscription) connected()                        {}
func (s *subscription) remember()                         {}

// SilenceLimit implements [send.Stream].
func (s *subscription) SilenceLimit() time.Duration { return 0 }

func (s *subscription) write(events []byte) {
	s.feed.write(s.owed)
	s.feed.write(events)
	s.owed = nil
}

// Message implements [send.Stream]. It makes the notifications of a subscription
// that was issued again those of the client's own.
func (s *subscription) Message(_, method string, msg []byte) []byte {
	switch {
	case method == mcp.Acknowledged:
		first := s.acknowledge(msg)
		if !first {
			return nil
		}
	case method == mcp.Cancelled && s.call.Request.Pending.Has(gjson.GetBytes(msg, "params.requestId").Raw):
		// A client that hears of this ends its subscription, so it hears only if none is to follow.
		s.conn.cancelled = true
		if s.wantsNews() {
			return nil
		}
		s.answered = true
	default:
		s.conn.spoke = true
	}
	return s.withClientID(s.withClientID(msg, "params."+subscriptionIDPath), "params.requestId")
}

// wantsNews reports whether the server has agreed to send anything.
func (s *subscription) wantsNews() bool {
	return slices.ContainsFunc(gjson.Get(s.filter, "@values").Array(), func(member gjson.Result) bool {
		return member.Bool() || member.IsArray() && len(member.Array()) > 0 || member.IsObject()
	})
}

// acknowledge notes an acknowledgement, and reports whether it is the first.
func (s *subscription) acknowledge(msg []byte) (first bool) {
	first = !s.acknowledged
	s.filter = gjson.GetBytes(msg, "params.notifications").Raw
	if !first {
		s.owed = reply.AsEvents(s.gapNotifications()...)
	}
	if !first && s.call.Policy.TrustHints {
		s.call.Binding.Hints().MarkStale() // The tools may have changed since any listing in the gap.
		s.call.Link.RelistInBackground()
	}
	s.acknowledged, s.connections = true, 0
	return first
}

// gapNotifications stand for what nothing will replay. A list is cheap to fetch
// again. Every resource is not, so those are announced only after a longer gap.
func (s *subscription) gapNotifications() (msgs [][]byte) {
	filter := gjson.Parse(s.filter)
	meta := `"_meta":{"` + subscriptionIDKey + `":` + s.call.Request.Pending.All[0].ID + `}`
	for _, list := range mcp.Lists {
		if filter.Get(list + "ListChanged").Bool() {
			msgs = append(msgs, jsonrpc.NewRequest("", mcp.ListChanged(list), "{"+meta+"}"))
		}
	}
	if s.connections > 1 { // A reconnect has failed.
		for _, uri := range filter.Get("resourceSubscriptions").Array() {
			msgs = append(msgs, jsonrpc.NewRequest("", mcp.Updated, `{"uri":`+jsonrpc.Quote(uri.Str)+","+meta+"}"))
		}
	}
	return msgs
}

// Response implements [send.Stream]. A server ends a subscription with a result
// when it shuts down, and the client must not take that as the end.
func (s *subscription) Response(value []byte, isError bool) []byte {
	if !isError && s.wantsNews() {
		return nil
	}
	s.answered, s.refused = true, isError
	return s.withClientID(value, subscriptionIDPath)
}

// withClientID returns doc with the client's id for the request, if it has the server's at path.
func (s *subscription) withClientID(doc []byte, path string) []byte {
	req := s.call.Request.Pending.All[0]
	if req.WireID == req.ID {
		return doc
	}
	if id := gjson.GetBytes(doc, path); jsonrpc.SameID(id.Raw, req.WireID) {
		return jsonrpc.Replace(doc, id, req.ID)
	}
	return doc
}

func (s *subscription) judge(ctx context.Context, f *fault.Failure) step {
	c := s.call
	switch {
	case s.refused:
		f = f.Because("the server refused it with an error")
		c.Record.Emit(report.EventFailure, f, 0)
		return stepEnd
	case s.answered:
		return stepEnd
	case s.isRefusedForGood(ctx, f):
		s.fail(f)
		return stepEnd
	}
	if s.acknowledged && s.connections == 0 && c.Policy.TrustHints {
		c.Binding.Hints().MarkStale()
	}
	s.connections++
	c.Request.Pending.Reopen()
	c.Request.Rename()
	return stepReconnect
}

// isRefusedForGood is slow to say so of a subscription that has worked. A new token,
// though, can only come from the client.
func (s *subscription) isRefusedForGood(ctx context.Context, f *fault.Failure) bool {
	if s.acknowledged {
		moved := f.Status == http.StatusMovedPermanently || f.Status == http.StatusPermanentRedirect
		return moved || f.RefusesStream() && !f.IsPlainNotFound()
	}
	return s.call.Shutdown.IsStopped() || !s.call.Policy.Retry.IsTransient(ctx, s.call.Request.HTTP, f)
}

// fail ends the client's subscription with an error.
func (s *subscription) fail(f *fault.Failure) {
	c := s.call
	c.Record.GiveUp(f)
	resp, err := s.delivery.Fail(f)
	if s.offer(resp, err) {
		return
	}
	if f.Cause == fault.CauseActionable { // It is too late for the client to act on it.
		c.Record.Emit(report.EventFailure, f, 0)
	}
	c.Request.Pending.Reopen()
	s.feed.write(reply.AsEvents(c.ErrorResponses(f)...))
}
