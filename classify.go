package resilientmcp

import (
	"net/http"
	"strings"

	"github.com/resilientmcp/resilientmcp/internal/endpoint"
	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/request"
	"github.com/resilientmcp/resilientmcp/internal/session"
)

// classify returns the kind of r, given the protocol that its endpoint has shown. A JSON-RPC
// message is MCP's by its method or its headers, so Ethereum and A2A calls are left alone.
// It may read ahead in the body. With allOAuth, the caller vouches that it is OAuth's.
func classify(r *request.Request, protocol endpoint.Protocol, allOAuth bool) request.Kind {
	switch r.HTTP.Method {
	case http.MethodGet, "":
		return classifyGET(r, protocol, allOAuth)
	case http.MethodPost:
		kind := classifyPOST(r, protocol, allOAuth)
		if kind != request.Other {
			r.Body.Keep()
		}
		return kind
	case http.MethodDelete:
		if mcp.Header(r.HTTP.Header, mcp.HeaderSession) != "" {
			return request.Delete
		}
	}
	return request.Other
}

func classifyGET(r *request.Request, protocol endpoint.Protocol, allOAuth bool) request.Kind {
	h := r.HTTP.Header
	switch {
	case allOAuth || isOAuthMetadata(r.HTTP.URL):
		r.SafeOAuth = !isSingleUse(r)
		return request.OAuth
	case !mcp.Accepts(h, mcp.SSE):
		return request.Other
	case mcp.Header(h, mcp.HeaderSession) != "", protocol == endpoint.Streamable, session.IsMadeUp(mcp.Header(h, mcp.HeaderLastEvent)):
		return request.GETStream
	case protocol == endpoint.Redirects && mcp.Header(h, mcp.HeaderVersion) != "":
		return request.GETStream
	}
	return request.Other // It may be an HTTP+SSE client's, which an idle stream would hang.
}

func classifyPOST(r *request.Request, protocol endpoint.Protocol, allOAuth bool) request.Kind {
	req := r.HTTP
	mediaType, marked := mcp.MediaType(req.Header), mcp.IsMarked(req.Header)
	expected := marked || allOAuth || protocol != endpoint.Unknown
	switch {
	case req.Body == nil || req.Body == http.NoBody, !expected && mayBeDuplex(req):
		return request.Other
	case mediaType == mcp.Form && !marked:
		return classifyForm(r, allOAuth)
	case !marked && !mayBeJSON(req, mediaType):
		return request.Other
	}
	found := peek(r, marked)
	if !found {
		return request.Other
	}
	if !r.Batch && !r.Messages[0].IsRPC && (allOAuth || isRegistration(r)) {
		r.Messages = nil
		return request.OAuth
	}

	kind := classifyMessages(r, marked)
	// An HTTP+SSE client ignores the body of a reply, so an error there would hang it.
	if kind == request.Message && protocol == endpoint.HTTPSSE && !mcp.Accepts(req.Header, mcp.SSE) {
		return request.Other
	}
	if kind != request.Other {
		r.Await()
	}
	return kind
}

func classifyMessages(r *request.Request, marked bool) request.Kind {
	for i := range r.Messages {
		m := &r.Messages[i]
		if !m.IsRPC || m.ID != "" && !jsonrpc.ValidID(m.ID) {
			return request.Other
		}
		marked = marked || hasMCPMethod(r, i)
	}
	m := &r.Messages[0]
	switch {
	case !marked:
		return request.Other
	case r.Batch || !m.IsRequest():
		return request.Message
	case m.Method == mcp.Discover || m.Method == mcp.Initialize:
		return request.Handshake
	case m.Method == mcp.SubscriptionsListen && r.Repeatable(func(string) bool { return false }):
		return request.Subscription
	}
	return request.Message
}

func hasMCPMethod(r *request.Request, i int) bool {
	method := r.Messages[i].Method
	if strings.HasPrefix(method, "tasks/") {
		// A2A has methods of the same names, but calls the parameter "id".
		return r.Param(i, "taskId").Exists()
	}
	return mcp.IsMethod(method)
}

// isStreamOrDelete reports whether req is a GET for a stream or a DELETE. Some SDKs send those,
// with no session id, even after their handshake has failed.
func isStreamOrDelete(req *http.Request) bool {
	return req.Method == http.MethodDelete || req.Method == http.MethodGet && mcp.Accepts(req.Header, mcp.SSE)
}
