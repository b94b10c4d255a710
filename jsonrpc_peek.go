package resilientmcp

import (
	"net/http"
	"strings"

	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/request"
)

// This file decides how far to read a request's body, before it is known to be
// ours. Looking must neither change other traffic nor hold it up.

// maxForeignPeek bounds how much of a body is read on the chance that it is OAuth's.
const maxForeignPeek = 64 << 10

// mayBeDuplex reports whether a body may still be being written, perhaps in answer
// to the response. A peek would then wait for ever.
func mayBeDuplex(req *http.Request) bool { return req.GetBody == nil && req.ContentLength <= 0 }

// mayBeJSON reports whether a body is worth a peek. A loose label counts only on a
// body that the caller has at hand.
func mayBeJSON(req *http.Request, mediaType string) bool {
	loose := mediaType == "" || mediaType == "text/plain" || strings.Contains(mediaType, "json")
	return mediaType == mcp.JSON || loose && req.GetBody != nil
}

// peek finds the messages in the body, and reports whether it holds JSON objects.
// Headers that mark the request as MCP's justify any amount of reading.
//
// It stops once the id and the method are known, which with most SDKs is within the
// first bytes. The rest is looked at only if a failure raises the question of a resend.
func peek(r *request.Request, marked bool) bool {
	scanner := jsonrpc.Scanner{Source: &r.Body, StopEarly: true}
	switch {
	case marked:
		r.Body.Unlimit()
	case r.HTTP.ContentLength > maxForeignPeek:
		scanner.GiveUpAt = request.HeadSize
	default:
		scanner.GiveUpAt = maxForeignPeek
	}
	return r.Scan(&scanner)
}
