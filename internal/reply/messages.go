package reply

import (
	"bytes"
	"errors"
	"slices"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/request"
)

// strayGrace is how long a stream may take to bring the response after it has
// brought something that looked like a wrong one.
const strayGrace = time.Second

var (
	errForeignResult  = errors.New("a result for another request")
	errForeignError   = errors.New("an error that names no request")
	errBadError       = errors.New("a malformed JSON-RPC error")
	errSecondResponse = errors.New("a second response")
)

// A checker checks and repairs the messages of one reply, however they were framed. It knows
// what those so far mean for the rest.
type checker struct {
	reply *Reader
	req   *request.Request
	hooks Hooks

	value   scanned // value is the latest.
	eventID string  // eventID is that of its event.
	got     accepted

	sawMessage     bool           // A sound message has come.
	stray          *fault.Failure // stray says why something was not the response, should none follow.
	junk           *fault.Failure // junk names text that clients skip, should the stream end without a message.
	unmatchedError []byte         // unmatchedError is an error under no request's id, which is the answer should none follow.

	// acceptAgain repeats the step that has ended in doubt.
	acceptAgain func() *fault.Failure

	repair   string // repair is the first thing that was wrong.
	reported bool   // The hooks have been told of the repair.
}

// A scanned is one JSON value of a reply.
type scanned struct {
	msgs  []jsonrpc.Message
	batch bool
	end   int
	flaw  error

	// folded is true if the keys make sense only in another letter case.
	folded bool

	one [1]jsonrpc.Message // one saves most values an allocation.
}

// scan reads the value that starts data, and goes on with source if that is not nil.
// It reads keys exactly, as go-sdk does. Only if that makes no sense does it read
// them as mcp-go does.
func (v *scanned) scan(data []byte, source jsonrpc.Source) {
	s := jsonrpc.Scanner{Data: data, Source: source}
	v.msgs, v.batch, v.flaw = s.Parse(v.one[:0])
	v.end, v.folded = s.Offset(), false
	for i := range v.msgs {
		m := &v.msgs[i]
		hasOutcome := m.Result.Exists() || m.Error.Exists()
		isIncomplete := !m.HasMethod && (m.ID == "" || !hasOutcome)
		if m.HasForeign && isIncomplete {
			v.folded = true
		}
	}
	if v.folded && v.flaw == nil {
		s = jsonrpc.Scanner{Data: s.Data, FoldKeys: true}
		v.msgs, _, _ = s.Peek(v.one[:0])
	}
}

// isResponse reports whether m has the members of a response, whatever else it has.
func isResponse(m jsonrpc.Message) bool {
	return m.Result.Exists() || m.Error.Exists() || !m.HasMethod && m.ID != ""
}

func (c *checker) awaits(id string) bool {
	req := c.req.Pending.Find(id)
	return req != nil && !req.Answered
}

// An accepted is what the client may have of a JSON body or of an event.
type accepted struct {
	msgs   [][]byte
	intact bool           // The value can stand for msgs as it is.
	flaw   error          // flaw is that of a message that was left out.
	doubt  *fault.Failure // doubt is over an error that may mean a lost session.

	one [1][]byte // one saves most of them an allocation.
}

func (a *accepted) reset() {
	*a = accepted{intact: true}
	a.msgs = a.one[:0]
}

// accept repairs and translates the messages of the latest value, which lies in data.
// It adds them to what the client may have, and marks the requests that they answer.
func (c *checker) accept(data []byte) {
	v, got := &c.value, &c.got
	if v.flaw != nil {
		if m := &v.msgs[len(v.msgs)-1]; !m.HasMethod && c.awaits(m.ID) {
			c.keepStray(c.reply.broken(v.flaw))
		}
		got.intact, got.flaw = false, v.flaw
		return
	}
	if v.batch && !c.req.Batch {
		got.intact = false
		c.noteRepair("it was wrapped in an array")
	}
	if len(v.msgs) > 1 && slices.ContainsFunc(v.msgs, func(m jsonrpc.Message) bool { return !speaksOfSession(m, data) }) {
		c.sawMessage = true // The server has worked on the batch, so it knew the session.
	}
	for i := 0; i < len(v.msgs) && got.doubt == nil; i++ {
		m := &v.msgs[i]
		var msg []byte
		if c.answers(m, data) {
			msg = c.acceptResponse(m, data)
		} else {
			msg = c.acceptRequest(m, data)
		}
		if msg != nil {
			got.msgs = append(got.msgs, msg)
		}
		got.intact = got.intact && bytes.Equal(msg, m.In(data))
	}
}

func speaksOfSession(m jsonrpc.Message, data []byte) bool {
	return m.Error.Exists() && fault.SpeaksOfSession(jsonrpc.ParseError(m.Error.In(data)))
}

// answers reports whether m is meant as a response. Some servers echo the method in
// one, and some give their own requests a null result.
func (c *checker) answers(m *jsonrpc.Message, data []byte) bool {
	if !m.HasMethod {
		return true
	}
	hasOutcome := m.Error.Exists() || m.Result.Exists() && string(m.Result.In(data)) != "null"
	return c.awaits(m.ID) && (hasOutcome || !c.reply.Framed && !c.req.Batch)
}

// acceptRequest returns a server's request or notification as the client may have it.
func (c *checker) acceptRequest(m *jsonrpc.Message, data []byte) []byte {
	got, folded := &c.got, c.value.folded
	if m.Method == "" || m.ID != "" && !jsonrpc.ValidID(m.ID) {
		got.flaw = jsonrpc.ErrNotRPC
		return nil
	}
	if !c.reply.Framed && !c.req.Batch {
		return nil
	}
	if folded || !m.IsRPC {
		c.noteRepair("a message had the wrong keys")
		data = jsonrpc.NewRequest(m.ID, m.Method, string(m.Params.In(data)))
		rebuilt := new(scanned)
		rebuilt.scan(data, nil)
		m = &rebuilt.msgs[0]
	}
	c.noteMessage()
	return c.hooks.Message(m, data)
}

// acceptResponse returns a response under the client's id for the request that it answers.
func (c *checker) acceptResponse(m *jsonrpc.Message, data []byte) []byte {
	got, folded := &c.got, c.value.folded
	if c.req.Kind == request.GETStream && jsonrpc.ValidID(m.ID) && m.IsRPC && (m.Result.Exists() || m.Error.Exists()) {
		c.reply.Finite = true // The client is resuming a reply that the transport knows nothing of.
		return m.In(data)
	}
	res, flaw := c.match(m, data)
	if flaw != nil {
		got.flaw = flaw
		c.noteStray(m, res, flaw)
		return nil
	}
	if c.reply.isSSE && !c.reply.Whole && !c.req.Pending.Has(m.ID) {
		c.unmatchedError = bytes.Clone(m.In(data))
		c.reply.Limit(EndGrace, errGraceOver)
		return nil
	}
	if c.raisesDoubt(m, res.rpc) {
		got.doubt = c.doubted(res.rpc, m.ID)
		return nil
	}

	c.req.Pending.Answer(res.req)
	c.noteMessage()
	value := c.hooks.Answer(res.req, res.value, res.rpc)
	switch {
	case value == nil:
		return nil
	case m.ID != res.req.WireID:
		c.noteRepair("its id was wrong")
	case folded:
		c.noteRepair("its keys were in another letter case")
	case !m.IsRPC:
		c.noteRepair("it had no JSON-RPC version")
	case m.MethodAt.Exists():
		c.noteRepair("it had a method")
	case !m.Result.Exists() && res.rpc == nil:
		c.noteRepair("it had no result")
	case res.req.WireID == res.req.ID && bytes.Equal(value, res.value):
		return m.In(data)
	}
	if res.rpc != nil {
		return jsonrpc.NewError(res.req.ID, value)
	}
	return jsonrpc.NewResult(res.req.ID, value)
}

// raisesDoubt reports whether m, whose error is rpc, may be how the server refuses a lost session.
// A server that has not even read the request's id may have turned it away at the door.
func (c *checker) raisesDoubt(m *jsonrpc.Message, rpc *jsonrpc.Error) bool {
	return rpc != nil && c.reply.Doubts && !c.sawMessage && (m.ID == "" || fault.SpeaksOfSession(rpc))
}

// doubted returns the failure for such an error, which came under id.
func (c *checker) doubted(rpc *jsonrpc.Error, id string) *fault.Failure {
	return &fault.Failure{
		Cause: fault.CauseResponse, Reason: "the server answered with an error that may mean a lost session",
		Suspicion: fault.Doubt, Status: c.reply.status, Header: c.reply.header, RPC: rpc, RPCID: id,
	}
}

// A response is a message that has been matched to a request.
type response struct {
	req   *request.PendingRequest
	value []byte         // value is the result, or the error member.
	rpc   *jsonrpc.Error // rpc is set for an error.
}

// match finds the open request that m answers, or the flaw for which it answers none.
func (c *checker) match(m *jsonrpc.Message, data []byte) (res response, flaw error) {
	pending := &c.req.Pending
	res = response{req: pending.Find(m.ID), value: m.Result.In(data)}
	if m.Error.Exists() {
		res.value = m.Error.In(data)
		res.rpc = jsonrpc.ParseError(res.value)
	}
	if len(res.value) == 0 && res.req != nil && mcp.HasEmptyResult(c.req.Messages[res.req.Message].Method) {
		res.value = []byte("{}")
	}
	switch {
	case len(res.value) == 0, res.req == nil && !m.IsRPC:
		return res, jsonrpc.ErrNotRPC
	case m.Error.Exists() && res.rpc == nil:
		return res, errBadError
	case res.req != nil && res.req.Answered:
		return response{}, errSecondResponse
	case res.req != nil:
	case res.rpc == nil:
		return res, errForeignResult
	case pending.Open() != 1 || len(pending.All) != 1:
		return res, errForeignError
	default:
		res.req = &pending.All[0]
	}
	return res, nil
}

// noteStray notes a message that answers no request, unless it is mere junk.
func (c *checker) noteStray(m *jsonrpc.Message, res response, flaw error) {
	if errors.Is(flaw, jsonrpc.ErrNotRPC) && (res.req == nil || !m.IsRPC) || errors.Is(flaw, errSecondResponse) {
		return
	}
	f := c.reply.broken(flaw)
	if res.rpc != nil { // It answers all that stay unanswered.
		f.RPC, f.Retry = res.rpc, fault.Final
		if c.raisesDoubt(m, res.rpc) {
			f = c.doubted(res.rpc, "")
		}
	}
	c.keepStray(f)
}

// keepStray notes what may have been the server's whole answer, so that a stream that
// stays open after it cannot hang the call.
func (c *checker) keepStray(f *fault.Failure) {
	open := c.req.Pending.Open()
	if open > 0 {
		c.stray = f
	}
	if open == 1 || open > 1 && !c.reply.isSSE {
		c.reply.Limit(strayGrace, errGraceOver)
	}
}

// noteJunk notes text at the start of a stream that clients skip, such as a warning that
// the server's runtime has printed. It explains the stream's end, if no message follows.
// Only a whole page suggests that none will.
func (c *checker) noteJunk(flaw error) {
	if isPage(c.reply.buf.Bytes()) {
		c.keepStray(c.reply.broken(flaw))
	} else {
		c.junk = c.reply.broken(flaw)
	}
}

// noteMessage notes that the server has sent a sound message. The hook that is
// told of it sets the next limit.
func (c *checker) noteMessage() {
	c.reply.Limit(0, nil)
	c.sawMessage, c.unmatchedError = true, nil
	if !c.req.Batch {
		c.stray = nil
	}
}

// noteRepair remembers the first thing that had to be repaired.
func (c *checker) noteRepair(wrong string) {
	if c.repair == "" {
		c.repair = wrong
	}
}

// reportRepair tells the hooks of a repair, once it has led to a response.
func (c *checker) reportRepair() {
	if c.repair != "" && !c.reported && c.req.Pending.Open() == 0 {
		c.reported = true
		c.hooks.Repaired(c.repair)
	}
}
