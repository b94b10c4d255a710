package fault

import (
	"bytes"
	"iter"

	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/sse"
)

// This file reads the body of an error response.

// handlerMarks are the signs that a handler wrote a body. No gateway or limiter writes a result
// or a notification, and few know the request's id.
type handlerMarks struct {
	message bool // The body has a result, a notification or a request, or broke off where a result could have followed.
	ownID   bool // ownID is true if it has an error, however malformed, under the request's id.
}

func (m handlerMarks) any() bool { return m.message || m.ownID }

// An errorBody is what the body of an error response holds.
type errorBody struct {
	handlerMarks
	rpc   *jsonrpc.Error // rpc is its first sound JSON-RPC error.
	rpcID string
}

// readErrorBody reads a body that may be JSON or SSE.
func readErrorBody(isOwnID func(id string) bool, a Answer) (found errorBody) {
	label := mcp.MediaType(a.Header)
	unfinished := a.Truncated && (label == mcp.JSON || label == mcp.SSE)
	for v := range values(a.Body) {
		unfinished = unfinished && !v.whole
		for _, m := range v.msgs {
			hasOwnID, hasError := isOwnID(m.ID), m.Error.Exists()
			isRPC := m.IsRPC || hasOwnID
			isResult := m.Result.Exists() && !hasError
			isServerMessage := m.IsRPC && m.HasMethod && !hasError && !hasOwnID
			mayBeCutResult := a.Truncated && !v.whole && (isRPC || isResult)
			if isServerMessage || isRPC && isResult || mayBeCutResult {
				found.message = true
			}
			if hasError && hasOwnID {
				found.ownID = true
			}
			if v.whole && m.IsRPC && hasError && found.rpc == nil {
				found.rpc, found.rpcID = jsonrpc.ParseError(m.Error.In(v.data)), string(m.IDAt.In(v.data))
			}
		}
	}
	// A runtime may print a warning before the handler's JSON, as PHP does. That is no sound error.
	if start := bytes.IndexByte(a.Body, '{'); start > 0 && !found.any() {
		a.Body = a.Body[start:]
		found.handlerMarks = readErrorBody(isOwnID, a).handlerMarks
	}
	// A body that was cut before its first whole value may have held the request's id.
	found.ownID = found.ownID || unfinished
	return found
}

// A value is what could be made out of one JSON value, which lies in data.
type value struct {
	data  []byte
	msgs  []jsonrpc.Message
	whole bool
}

// values yields the JSON values that start a body, and those in the data of its events.
func values(body []byte) iter.Seq[value] {
	return func(yield func(value) bool) {
		for _, data := range documents(body) {
			scanner := jsonrpc.Scanner{Data: data, FoldKeys: true}
			for whole := true; whole && scanner.Offset() < len(data); {
				msgs, _, err := scanner.Parse(nil)
				whole = err == nil
				if !yield(value{data, msgs, whole}) {
					return
				}
			}
		}
	}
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
