package resilientmcp

import (
	"context"
	"errors"
	"net/http"

	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/request"
)

// This file follows an MCP or OAuth request through the redirects that http.Client makes of it.

type redirectedKey struct{}

// markRedirected returns the Request for a redirect that an MCP or OAuth request has got.
func markRedirected(req *http.Request, kind request.Kind) *http.Request {
	return req.WithContext(context.WithValue(req.Context(), redirectedKey{}, kind))
}

// redirectedKind returns the kind of the request whose redirect req follows, or Other.
func redirectedKind(req *http.Request) request.Kind {
	if req.Response == nil || req.Response.Request == nil {
		return request.Other
	}
	kind, _ := req.Response.Request.Context().Value(redirectedKey{}).(request.Kind)
	return kind
}

type redirectPolicy = func(req *http.Request, via []*http.Request) error

// hidingURL returns a policy that refuses what check does. Where the error would show the secret
// in an MCP or OAuth request's URL, the client gets a 502 instead, which ends no session.
func hidingURL(check redirectPolicy) redirectPolicy {
	return func(req *http.Request, via []*http.Request) error {
		err, redirect := check(req, via), req.Response
		refused := err != nil && !errors.Is(err, http.ErrUseLastResponse)
		if !refused || redirectedKind(req) == request.Other || !mayHoldSecret(req.URL) {
			return err
		}
		_ = redirect.Body.Close()
		text := "resilientmcp: the client refused a redirect to " + req.URL.Scheme + "://" + req.URL.Host
		*redirect = *mcp.NewResponse(redirect.Request, http.StatusBadGateway, http.Header{"Content-Type": {"text/plain"}}, []byte(text))
		return http.ErrUseLastResponse
	}
}
