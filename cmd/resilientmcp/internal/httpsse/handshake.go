package httpsse

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"time"

	"github.com/tidwall/gjson"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/sse"
)

// This file finds out which transport the server speaks.

const (
	// trialTime is how long the endpoint may take while the server may speak either
	// transport, and endpointTime how long once it must be HTTP+SSE.
	trialTime    = 2 * time.Second
	endpointTime = 30 * time.Second

	// peekSize is how much of an answer is read to tell its kind.
	peekSize = 64 << 10
)

func (t *Transport) initialize(p post) (*http.Response, error) {
	if t.InUse() {
		return t.open(p, endpointTime).initialize(p)
	}
	if t.mode == SSEFirst {
		o := t.open(p, trialTime)
		if !o.isStreamable() {
			return o.initialize(p)
		}
		o.discard()
	}
	first, kind, err := t.tryHTTP(p)
	if err != nil || t.mode == SSEFirst || !t.speaks(unknown) || kind != wrongPlace && kind != endpointEvent {
		return first, err
	}
	o := t.open(p, trialTime)
	if !o.showsHTTPSSE() {
		o.discard()
		return first, nil
	}
	first.Body.Close()
	return o.initialize(p)
}

// probe answers server/discover for a server of HTTP+SSE, which is older than that method.
func (t *Transport) probe(p post) (*http.Response, error) {
	if t.InUse() {
		return refuseProbe(p), nil
	}
	if t.mode == SSEFirst {
		o := t.open(p, trialTime)
		o.discard()
		if o.session != nil {
			return refuseProbe(p), nil
		}
	}
	resp, kind, err := t.tryHTTP(p)
	if kind == endpointEvent {
		resp.Body.Close()
		return refuseProbe(p), nil
	}
	return resp, err
}

func refuseProbe(p post) *http.Response {
	refusal := wire.MethodNotFound.Response(p.sent.Messages[0].ID)
	return newResponse(p.Request, http.StatusOK, mcp.JSON, io.NopCloser(bytes.NewReader(refusal)))
}

// An answerKind is what the answer to a handshake's POST says of the server's transport.
type answerKind int

const (
	inconclusive  answerKind = iota
	streamable               // the handshake works, or is refused in the stateless protocol
	wrongPlace               // the URL may take no POST
	endpointEvent            // the URL opens a stream of HTTP+SSE, whatever the method
)

// tryHTTP sends a handshake as Streamable HTTP.
func (t *Transport) tryHTTP(p post) (*http.Response, answerKind, error) {
	resp, err := wire.RoundTrip(t.base, p.request())
	if err != nil {
		return nil, inconclusive, err
	}
	kind := inconclusive
	switch resp.StatusCode {
	case http.StatusOK:
		kind = judgeSuccess(resp)
	case http.StatusBadRequest, http.StatusNotFound, http.StatusMethodNotAllowed:
		kind = judgeRefusal(p.sent.Method(), resp)
	}
	if kind == streamable {
		t.settle(streamableHTTP)
	}
	return resp, kind, nil
}

func judgeRefusal(method string, resp *http.Response) answerKind {
	body, _ := wire.PeekRefusal(resp)
	code := gjson.GetBytes(body, "error.code").Int()
	lacksInitialize := method == mcp.Initialize && resp.StatusCode == http.StatusNotFound && code == jsonrpc.CodeMethodNotFound
	if lacksInitialize || wire.IsStatelessCode(code) {
		return streamable
	}
	return wrongPlace
}

// judgeSuccess reads no more of resp than its first value or event, which it puts back.
func judgeSuccess(resp *http.Response) answerKind {
	var peeked bytes.Buffer
	start := io.TeeReader(io.LimitReader(resp.Body, peekSize), &peeked)
	resp.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(&peeked, resp.Body), resp.Body}
	if wire.IsStream(resp) {
		return judgeStream(start)
	}
	return judgeMessage(firstValue(start))
}

// BeginsWithEndpoint reports whether stream is one of HTTP+SSE, by its first event.
func BeginsWithEndpoint(stream io.Reader) bool { return judgeStream(stream) == endpointEvent }

func judgeStream(body io.Reader) answerKind {
	var events sse.Reader
	events.Reset(body, new(bytes.Buffer), peekSize)
	for {
		event, err := events.Next()
		switch {
		case event != nil && event.Name == endpointName:
			return endpointEvent
		case event != nil && wire.HoldsMessages(event):
			return judgeMessage(gjson.ParseBytes(event.Data))
		case event != nil && event.HasID:
			return streamable
		case err != nil:
			return inconclusive
		}
	}
}

func judgeMessage(m gjson.Result) answerKind {
	if m.Get("result").Exists() || m.Get("method").Exists() || wire.IsStatelessCode(m.Get("error.code").Int()) {
		return streamable
	}
	return inconclusive
}

// firstValue returns the JSON at the start of body, or as much as there is of it.
func firstValue(body io.Reader) gjson.Result {
	var start bytes.Buffer
	_ = json.NewDecoder(io.TeeReader(body, &start)).Decode(new(json.RawMessage)) // it only finds the end
	return gjson.ParseBytes(start.Bytes())
}
