package fault

import (
	"bytes"

	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/sse"
)

// This file reads the body of an error response.

// handlerMarks are the signs that a handler wrote a body. No gateway or limiter writes a result,
// and few know the request's id.
type handlerMarks struct {
	result bool // The body has a result, or broke off where one could have followed.
	ownID  bool // ownID is true if it has an error, however malformed, under the request's id.
}

// findResponse notes the first sound JSON-RPC error in the body, which may be JSON
// or SSE, and returns the signs that a handler wrote it.
func (f *Failure) findResponse(q Question, a Answer) (marks handlerMarks) {
	label := mcp.MediaType(a.Header)
	unfinished := a.Truncated && (label == mcp.JSON || label == mcp.SSE)
	for _, document := range documents(a.Body) {
		scanner := jsonrpc.Scanner{Data: document, FoldKeys: true}
		msgs, _, err := scanner.Parse(nil)
		unfinished = unfinished && err != nil
		for _, m := range msgs {
			isResponse := m.IsRPC || q.IsOwnID(m.ID)
			marks.result = marks.result || isResponse && (m.Result.Exists() && !m.Error.Exists() || err != nil && a.Truncated)
			marks.ownID = marks.ownID || m.Error.Exists() && q.IsOwnID(m.ID)
			if err == nil && m.IsRPC && m.Error.Exists() && f.RPC == nil {
				f.RPC, f.RPCID = jsonrpc.ParseError(m.Error.In(document)), string(m.IDAt.In(document))
			}
		}
	}
	marks.ownID = marks.ownID || unfinished // It may have been about to come.
	return marks
}

// documents returns a body, and the data of any events in it.
func documents(body []byte) [][]byte {
	all := [][]byte{body}
	var events sse.Reader
	events.Reset(bytes.NewReader(body), new(bytes.Buffer), len(body))
	for ev, _ := events.Next(); ev != nil; ev, _ = events.Next() {
		if len(ev.Data) > 0 {
			all = append(all, bytes.Clone(ev.Data))
		}
	}
	return all
}
