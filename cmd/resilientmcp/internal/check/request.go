package check

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/sse"
)

const (
	// sessionVersion is the last version of the protocol that has initialize.
	sessionVersion = "2025-11-25"

	maxReply = 64 << 20
)

var (
	clientInfo    = map[string]string{"name": "resilientmcp check", "version": "1"}
	errNoResponse = errors.New("the reply holds no JSON-RPC response")
)

// params are the parameters of a JSON-RPC request.
type params map[string]any

// A reply is what came of one JSON-RPC message.
type reply struct {
	err      error // of the exchange, or of reading its body
	status   int
	header   http.Header
	response gjson.Result
	attempts []attempt // on the wire, if the message went through the transport
}

func (r reply) result() gjson.Result { return r.response.Get("result") }
func (r reply) answered() bool       { return r.result().IsObject() }

// refusesSession reports whether r may be a server's word for an unknown session.
func (r reply) refusesSession() bool {
	return isRefusal(r.status) || r.status == http.StatusOK && r.response.Get("error").Exists()
}

// isRefusal reports whether status is a verdict on the request, and not a plea to come back.
func isRefusal(status int) bool {
	return status/100 == 4 && status != http.StatusRequestTimeout && status != http.StatusTooManyRequests
}

// transportFailed reports whether the response is the transport's, and not the server's.
func (r reply) transportFailed() bool {
	return r.response.Get("error.code").Int() == resilientmcp.CodeTransportFailure
}

// last returns the last attempt on the wire, or the zero one.
func (r reply) last() attempt {
	if len(r.attempts) == 0 {
		return attempt{}
	}
	return r.attempts[len(r.attempts)-1]
}

// call sends a message through the transport, and notes what the tap saw of it.
func (c *checker) call(ctx context.Context, method string, p params) reply {
	post := send
	if isNotification(method) {
		post = notify
	}
	r := post(c.resilient, c.newMessage(ctx, c.session, method, p))
	r.attempts = c.tap.take(method)
	for _, a := range r.attempts {
		c.secrets = c.secrets.WithValues(a.authorization)
		c.hasCookies = c.hasCookies || a.header.Get("Set-Cookie") != ""
	}
	c.noteRedirects(r)
	return r
}

// newMessage returns the POST of a request or a notification, in the form of the agreed version.
func (c *checker) newMessage(ctx context.Context, session, method string, p params) *http.Request {
	all := params{}
	maps.Copy(all, p)
	if c.version == mcp.FirstStatelessVersion {
		all["_meta"] = params{
			"io.modelcontextprotocol/protocolVersion":    c.version,
			"io.modelcontextprotocol/clientInfo":         clientInfo,
			"io.modelcontextprotocol/clientCapabilities": params{},
		}
	}
	message := struct {
		JSONRPC string `json:"jsonrpc"`
		ID      int    `json:"id,omitempty"`
		Method  string `json:"method"`
		Params  params `json:"params,omitempty"`
	}{JSONRPC: "2.0", Method: method, Params: all}
	if !isNotification(method) {
		c.lastID++
		message.ID = c.lastID
	}
	body, _ := json.Marshal(message) // it holds only strings and maps

	req := c.newRequest(ctx, http.MethodPost, session, body)
	req.Header.Set("Content-Type", mcp.JSON)
	req.Header.Set("Accept", mcp.AcceptBoth)
	if c.version == mcp.FirstStatelessVersion {
		req.Header.Set("Mcp-Method", method)
	}
	return req
}

func (c *checker) newRequest(ctx context.Context, method, session string, body []byte) *http.Request {
	req, _ := http.NewRequestWithContext(ctx, method, c.URL.String(), bytes.NewReader(body)) // the URL has been parsed before
	maps.Copy(req.Header, c.Header.Clone())
	if host := c.Header.Get("Host"); host != "" {
		req.Host = host
	}
	if session != "" {
		req.Header.Set(mcp.HeaderSession, session)
	}
	if c.version != "" {
		req.Header.Set(mcp.HeaderVersion, c.version)
	}
	return req
}

func isNotification(method string) bool { return strings.HasPrefix(method, "notifications/") }

// notify is send for a notification, whose reply some servers leave open.
func notify(client *http.Client, req *http.Request) reply {
	resp, err := client.Do(req)
	if err != nil {
		return reply{err: err}
	}
	defer resp.Body.Close()
	return reply{status: resp.StatusCode, header: resp.Header}
}

func send(client *http.Client, req *http.Request) reply {
	resp, err := client.Do(req)
	if err != nil {
		return reply{err: err}
	}
	defer resp.Body.Close()
	r := reply{status: resp.StatusCode, header: resp.Header}
	if mcp.MediaType(resp.Header) == mcp.SSE {
		r.response, r.err = readStream(resp.Body)
	} else {
		r.response, r.err = readJSON(resp.Body)
	}
	return r
}

func readJSON(body io.Reader) (gjson.Result, error) {
	var value json.RawMessage
	err := json.NewDecoder(io.LimitReader(body, maxReply)).Decode(&value)
	if errors.Is(err, context.DeadlineExceeded) {
		return gjson.Result{}, err
	}
	if response := gjson.ParseBytes(value); isResponse(response) {
		return response, nil
	}
	return gjson.Result{}, errNoResponse
}

// readStream returns the first response in a stream, past any other messages.
func readStream(body io.Reader) (gjson.Result, error) {
	var events sse.Reader
	events.Reset(body, new(bytes.Buffer), maxReply)
	for {
		event, err := events.Next()
		if errors.Is(err, io.EOF) {
			return gjson.Result{}, errNoResponse
		}
		if err != nil {
			return gjson.Result{}, err
		}
		if response := gjson.ParseBytes(event.Data); isResponse(response) {
			return response, nil
		}
	}
}

func isResponse(message gjson.Result) bool {
	return message.Get("result").Exists() || message.Get("error.code").Exists()
}
