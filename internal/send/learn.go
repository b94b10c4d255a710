package send

import (
	"unique"

	"github.com/resilientmcp/resilientmcp/internal/endpoint"
	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/request"
	"github.com/resilientmcp/resilientmcp/internal/session"
	"github.com/tidwall/gjson"
)

// learn takes from the answer to a client's request what later calls need.
func learn(c *Call, req *request.PendingRequest, value []byte, rpc *jsonrpc.Error) {
	s := c.Binding.Session
	if c.Endpoint.Protocol() == endpoint.Unknown && rpc == nil && mcp.IsStateless(c.Request.HTTP.Header) {
		c.Endpoint.SetProtocol(endpoint.Streamable) // That protocol needs no handshake.
	}
	if c.Request.Kind == request.Resume || c.Request.Method() == mcp.CallTool {
		return // The request's params are gone, or teach nothing.
	}
	param := func(name string) gjson.Result { return c.Request.Param(req.Message, name) }
	switch method := c.Request.Messages[req.Message].Method; {
	case c.Request.Kind == request.Handshake:
		if rpc == nil {
			completeHandshake(c, value)
		}
	case method == mcp.ListTools && c.Policy.TrustHints && rpc == nil:
		c.Binding.Hints().Learn(value, c.gate.hintsRound, param("cursor").Type == gjson.Null)
	case s == nil:
	case method == mcp.UnsubscribeResource: // Even if that is refused, the client no longer wants it.
		s.SetSubscribed(param("uri").Str, false)
	case rpc != nil:
	case method == mcp.SubscribeResource:
		s.SetSubscribed(param("uri").Str, true)
	case method == mcp.SetLevel:
		s.SetLevel(param("level").Str)
	}
}

// completeHandshake notes what the result of a client's handshake has established.
func completeHandshake(c *Call, result []byte) {
	header, key := c.Latest.Response.Header, endpoint.KeyOf(c.Request.HTTP)
	c.Endpoint.SetProtocol(endpoint.Streamable)
	serverID := mcp.Header(header, mcp.HeaderSession)
	if serverID == "" || c.Request.Method() != mcp.Initialize {
		return
	}
	body, ok := c.Request.Load()
	if !ok {
		return
	}
	clientID := serverID
	if !c.streaming { // The client has yet to see the header.
		clientID = c.memory.Links.UnusedID(key, serverID)
		header.Set(mcp.HeaderSession, clientID)
	}
	handshake := session.Handshake{
		Params:      unique.Make(string(c.Request.Messages[0].Params.In(body))),
		Version:     gjson.GetBytes(result, "protocolVersion").Str,
		CheckMethod: mcp.CheckMethod(result),
	}
	first := session.NewGeneration(0, serverID, c.Binding.Cookies())
	c.memory.Links.Add(c.Endpoint, key, clientID, session.New(handshake, first))
}
