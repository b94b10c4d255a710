package connection

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"github.com/tidwall/gjson"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/relay"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/sse"
)

// lingerTime is how long a stream is read after its response. One that ends by
// itself leaves its connection fit for the next request.
const lingerTime = time.Second

var errNoResponse = errors.New("the server's reply ended without the response")

// An Answer is what became of a request.
type Answer struct {
	// Response is under the request's id. It is an error of ours if the server gave none.
	Response wire.Message

	// Failed is true if the reply did not bring Response, which was made from a failure.
	Failed bool

	// Reply is the HTTP exchange. It is nil if the request was answered in the server's place.
	Reply *relay.Reply
}

// Clone returns an Answer that may be kept.
func (a Answer) Clone() Answer {
	a.Response.Raw = bytes.Clone(a.Response.Raw)
	return a
}

// Failure returns the Answer for a request that has failed with no exchange of its own.
func Failure(request wire.Message, e wire.Error) Answer {
	return Answer{Response: wire.NewMessage(e.Response(request.ID)), Failed: true}
}

// Call sends request, and calls answer once, with a Response that is valid until
// it returns. Call itself returns when the reply has ended, which may be later.
func (c *Conn) Call(ctx context.Context, request wire.Message, answer func(Answer)) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	c.session.noteVersion(request)
	x := &call{conn: c, request: request, answer: answer, reply: c.post(ctx, request)}
	if !x.reply.OK() {
		x.fail(x.reply.Failure())
		return
	}
	defer x.reply.Response.Body.Close()
	if request.Method == mcp.Initialize {
		c.session.beginOpening(x.reply.Response.Header.Get(mcp.HeaderSession))
	}

	err := x.read(cancel)
	if x.answered {
		return
	}
	var unfinished Identity
	if request.Method == mcp.Initialize {
		unfinished = c.session.abandonOpening()
	}
	if x.unaddressed.Code != 0 {
		x.fail(x.reply.Explain(x.unaddressed))
	} else {
		x.fail(x.reply.FailureOf(cmp.Or(err, x.reply.Outcome().Err, errNoResponse)))
	}
	if ctx.Err() != nil {
		c.deleteSession(unfinished)
	}
}

// Ask is [Conn.Call] for a caller that waits for the Answer, and may keep it.
func (c *Conn) Ask(ctx context.Context, request wire.Message) Answer {
	answers := make(chan Answer, 1)
	go c.Call(ctx, request, func(a Answer) { answers <- a.Clone() })
	return <-answers
}

// A call is a request whose reply is being read.
type call struct {
	conn        *Conn
	request     wire.Message
	reply       *relay.Reply
	answer      func(Answer)
	answered    bool
	unaddressed wire.Error // that came under the id null, which the library would have given the request
}

// read reads the reply to its end, which it brings about by stop if need be.
func (x *call) read(stop func()) error {
	resp := x.reply.Response
	if !wire.IsStream(resp) {
		data, err := io.ReadAll(resp.Body) // the transport has held it to the size limit
		if err == nil {
			x.conn.dispatch(data, x.handle)
		}
		return err
	}
	var linger *time.Timer
	err := wire.ReadEvents(resp.Body, x.conn.client.MaxMessageSize, func(event *sse.Event) {
		x.conn.dispatchEvent(event, x.handle)
		if x.answered && linger == nil {
			linger = time.AfterFunc(lingerTime, stop)
		}
	})
	if linger != nil {
		linger.Stop()
	}
	return err
}

func (x *call) handle(m wire.Message) {
	switch {
	case !x.answered && m.IsResponse() && wire.IDKey(m.ID) == wire.IDKey(x.request.ID):
		x.answered = true
		x.answer(Answer{Response: x.learn(x.explain(m)), Reply: x.reply})
	case x.conn.receive != nil:
		x.conn.receive(m)
	case m.ID == "" && m.Error.Exists():
		x.unaddressed = m.Err()
	}
}

// explain completes an error that the library has put in band, and redacts the server's own.
func (x *call) explain(response wire.Message) wire.Message {
	if !response.Error.Exists() {
		return response
	}
	e := response.Err()
	explained := x.reply.Explain(e)
	if explained.Message == e.Message && bytes.Equal(explained.Data, e.Data) {
		return response
	}
	return wire.NewMessage(explained.Response(response.ID))
}

// learn takes from a response what later requests need, before the client can act
// on it. It returns the response to give the client.
func (x *call) learn(response wire.Message) wire.Message {
	switch {
	case x.request.Method == mcp.Initialize && response.ResultObject() != nil:
		x.conn.establishSession(gjson.GetBytes(response.ResultObject(), "protocolVersion").Str)
	case x.request.Method == mcp.Initialize:
		x.conn.session.abandonOpening()
	case isListRequest(x.request) && response.ResultObject() != nil:
		return x.conn.params.learn(x.request.Method, response, x.conn.client.Logger)
	case response.ResultObject() != nil:
		select {
		case x.conn.answered <- struct{}{}:
		default:
		}
	}
	return response
}

func (x *call) fail(failure wire.Error) {
	x.answer(Answer{Response: wire.NewMessage(failure.Response(x.request.ID)), Failed: true, Reply: x.reply})
}
