package check

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/connection"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/relay"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
)

// sessionVersion is the last version of the protocol that has initialize.
const sessionVersion = "2025-11-25"

var (
	clientInfo       = map[string]string{"name": "resilientmcp check", "version": "1"}
	initializeParams = params{"protocolVersion": sessionVersion, "capabilities": params{}, "clientInfo": clientInfo}
)

// params are the parameters of a JSON-RPC request.
type params map[string]any

// A reply is what came of one JSON-RPC message.
type reply struct {
	err      error // of the exchange, or of its context
	status   int
	response gjson.Result // the server's, or the transport's in its place
	attempts []attempt    // on the wire, if the message went through the transport
}

func (r reply) result() gjson.Result { return r.response.Get("result") }
func (r reply) answered() bool       { return r.result().IsObject() }

// refusesSession reports whether r may be a server's word for an unknown session.
func (r reply) refusesSession() bool {
	return isRefusal(r.status) || r.status == http.StatusOK && r.response.Get("error").Exists() && !r.transportFailed()
}

// isRefusal reports whether status refuses the request, and is no plea to come back.
func isRefusal(status int) bool {
	return status/100 == 4 && !fault.IsPassing4xx(status)
}

// lacksMethod reports whether the server does not know the request's method. Some say so with a 500.
func (r reply) lacksMethod() bool {
	a := r.last()
	return r.response.Get("error.code").Int() == jsonrpc.CodeMethodNotFound || fault.SaysMethodUnknown(a.status, a.head)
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
	var r reply
	if m := c.newMessage(method, p); m.IsRequest() {
		r = ask(ctx, c.conn, m)
	} else {
		r.err = c.conn.Send(ctx, m)
	}
	r.attempts = c.tap.take(method)
	for _, a := range r.attempts {
		c.secrets = c.secrets.WithValues(a.authorization)
		c.hasCookies = c.hasCookies || a.header.Get("Set-Cookie") != ""
	}
	c.noteRedirects(r)
	return r
}

// newMessage returns a request or a notification, in the form of the agreed version.
func (c *checker) newMessage(method string, p params) wire.Message {
	all := params{}
	maps.Copy(all, p)
	if c.version == mcp.FirstStatelessVersion && method != mcp.Initialize {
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
	if !strings.HasPrefix(method, "notifications/") {
		c.lastID++
		message.ID = c.lastID
	}
	return wire.NewMessage(jsonrpc.Encode(message))
}

// readBare sends the harmless request around the transport, through client and in session.
func (c *checker) readBare(ctx context.Context, client *http.Client, session string) reply {
	return ask(ctx, c.join(client, session), c.newMessage(c.readMethod, nil))
}

// join returns a connection that sends through client, in session and with the agreed version.
func (c *checker) join(client *http.Client, session string) *connection.Conn {
	return connection.Join(relay.NewClientOver(c.server, client), connection.Identity{Session: session, Version: c.version})
}

func ask(ctx context.Context, conn *connection.Conn, request wire.Message) reply {
	a := conn.Ask(ctx, request)
	r := reply{err: a.Reply.Err()}
	if a.Failed {
		r.err = cmp.Or(ctx.Err(), r.err)
	}
	if resp := a.Reply.Response; resp != nil {
		r.status = resp.StatusCode
		r.response = gjson.ParseBytes(a.Response.Raw)
	}
	return r
}

// A rewriter is a RoundTripper that changes a copy of each request.
type rewriter struct {
	base   http.RoundTripper
	change func(*http.Request)
}

func (r rewriter) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	r.change(req)
	return r.base.RoundTrip(req)
}
