package resilientmcp

import (
	"bytes"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// deliver turns the end of the retry loop into what RoundTrip returns.
func (c *call) deliver(x *exchange, f *failure) (*http.Response, error) {
	if f != nil {
		defer c.end()
		c.giveUp(f)
		return c.deliverFailure(f)
	}
	resp := c.adopt(x)
	if x.framed {
		resp.Body = newStreamBody(c, x, nil)
		return resp, nil
	}
	if c.end(); x.whole {
		x.keepAlive()
		x.close()
		x.delivered.x = x
		resp.Body = &x.delivered
	} else {
		resp.Body = newUncheckedBody(x)
	}
	c.recycle()
	return resp, nil
}

// giveUp ends the wait for responses, and tells the caller and the observers why.
func (c *call) giveUp(f *failure) {
	c.tracker.failed(f)
	if f.cause == causeAborted {
		return // the client caused it
	}
	c.open = 0 // an error answers them

	// A verdict is part of the protocol.
	if f.cause != causeVerdict && !f.moot {
		c.emit(lossKind(c), f, 0)
	}
}

// adopt returns the server's response with a head that fits what the client
// will read. The caller replaces its body.
func (c *call) adopt(x *exchange) *http.Response {
	resp := x.resp
	resp.Request = c.origin
	c.finishHeader(resp.Header)
	if c.kind == kindOAuth || !x.whole && !x.framed {
		return resp
	}
	contentType, length := typeJSON, int64(len(x.ready))
	if x.framed {
		contentType, length = typeSSE, -1
	}
	if x.label != contentType || !x.plainLabel {
		resp.Header.Set("Content-Type", contentType)
	}
	if resp.StatusCode != http.StatusOK { // the SDKs differ on the others
		resp.StatusCode, resp.Status = http.StatusOK, "200 OK"
	}
	if resp.ContentLength >= 0 && resp.ContentLength != length {
		resp.ContentLength = length
		resp.Header.Del("Content-Length")
	}
	return resp
}

// finishHeader gives the client its own session id, and the cookies that were
// set behind its back.
func (c *call) finishHeader(h http.Header) {
	if c.gen != nil && c.gen.id != c.sessionID && first(h, headerSession) != "" {
		h.Set(headerSession, c.sessionID)
	}
	if len(c.cookies) > 0 {
		h["Set-Cookie"] = slices.Clone(c.cookies)
		if c.gen != nil && c.kind != kindListen { // whose head may come too late for the client
			c.gen.undelivered.Store(nil)
		}
	}
}

// deliverFailure is the one place where a failure becomes what the client sees.
func (c *call) deliverFailure(f *failure) (*http.Response, error) {
	switch {
	case f.cause == causeAborted:
		return nil, f.err
	case c.keepsStatus(f):
		return c.newVerdict(f), nil
	case c.kind == kindHandshake || c.kind == kindOAuth:
		return c.asHTTPError(f)
	case len(c.wants) == 0:
		return c.newReply(http.StatusAccepted, nil), nil
	}
	return c.newReply(http.StatusOK, joinMessages(c.errorResponses(f), c.batch)), nil
}

// keepsStatus reports whether the client acts on the status of f.
func (c *call) keepsStatus(f *failure) bool {
	switch {
	case f.cause == causeLost:
		return !c.recoverable()
	case f.status == http.StatusRequestTimeout:
		return c.kind == kindHandshake || c.kind == kindOAuth
	}
	return f.cause == causeVerdict
}

// errorResponses returns an error for each request that is still unanswered.
func (c *call) errorResponses(f *failure) (responses [][]byte) {
	value := c.asRPCError(f)
	for _, w := range c.wants {
		if !w.answered {
			responses = append(responses, newResponse(w.id, "error", value))
		}
	}
	return responses
}

// newVerdict returns the server's status and headers, with only as much of its
// body as a client acts on.
func (c *call) newVerdict(f *failure) *http.Response {
	var body []byte
	contentType := typeJSON
	switch challenge := isChallenge(f.status, f.header); {
	case challenge && len(c.wants) > 0:
		// This keeps go-sdk's session open when logging in cannot help.
		body = joinMessages(c.errorResponses(f), c.batch)
	case challenge && c.kind == kindMessage:
		body = newResponse(`"notification"`, "error", c.asRPCError(f)) // go-sdk needs some id
	case f.rpc != nil && c.kind != kindOAuth:
		id := f.rpcID
		if w := c.findWant(id); w != nil {
			id = w.id
		}
		body = newResponse(id, "error", encode(c.redactRPCError(f.rpc)))
	default:
		body, contentType = c.oauthErrorFields(f.body)
	}
	h := f.header.Clone()
	if h == nil {
		h = http.Header{}
	}
	h.Del("Content-Encoding")
	h.Set("Content-Length", strconv.Itoa(len(body)))
	setOrDelete(h, "Content-Type", contentType)
	c.finishHeader(h)
	return c.newResponse(f.status, h, io.NopCloser(bytes.NewReader(body)), len(body))
}

// asHTTPError fails a handshake or an OAuth request. http.Client puts the URL
// around every error, so a URL that may hold secrets gets a response instead.
func (c *call) asHTTPError(f *failure) (*http.Response, error) {
	if u := c.req.URL; f.status == 0 || u.RawQuery == "" && u.User == nil {
		return nil, f.asError()
	}
	status, body := f.status, oauthFailureBody(f)
	if c.kind == kindHandshake {
		body = newResponse(c.wants[0].id, "error", c.asRPCError(f))
	}
	if f.cause == causeReply && c.kind == kindOAuth {
		status = http.StatusBadGateway
	}
	// No cookies: they could make the initialize after a probe look like another user's.
	h := http.Header{"Content-Type": {typeJSON}}
	if f.retryAfter > 0 {
		h.Set("Retry-After", strconv.FormatInt(f.retryAfterSeconds(), 10))
	}
	return c.newResponse(status, h, io.NopCloser(bytes.NewReader(body)), len(body)), nil
}

// newReply returns a response of our own, with a JSON body or none.
func (c *call) newReply(status int, body []byte) *http.Response {
	h := http.Header{}
	c.finishHeader(h)
	if body == nil {
		return c.newResponse(status, h, http.NoBody, 0)
	}
	h.Set("Content-Type", typeJSON)
	return c.newResponse(status, h, io.NopCloser(bytes.NewReader(body)), len(body))
}

// newStream returns an event stream of our own.
func (c *call) newStream(body io.ReadCloser) *http.Response {
	return c.newResponse(http.StatusOK, http.Header{"Content-Type": {typeSSE}, "Cache-Control": {"no-cache"}}, body, -1)
}

func (c *call) newResponse(status int, h http.Header, body io.ReadCloser, length int) *http.Response {
	return &http.Response{
		Status: strings.TrimPrefix(statusText(status), "HTTP "), StatusCode: status,
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header: h, Body: body, ContentLength: int64(length), Request: c.origin,
	}
}
