package send

import (
	"bytes"
	"context"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/request"
	"github.com/tidwall/gjson"
)

const (
	// courtesyTimeout bounds a cancellation or a DELETE, which get one attempt.
	courtesyTimeout = 2 * time.Second

	maxProgressTokens = jsonrpc.MaxBatch
)

// A serverSide is what a call knows of its work on the server.
type serverSide struct {
	running    bool               // The last attempt has not been cancelled.
	generation int                // It went there.
	replaced   bool               // An earlier attempt may have reported progress.
	progress   map[string]float64 // It has the most that the client has seen, by token.

	// These are the answer to a handshake or to an own call.
	result []byte
	err    *jsonrpc.Error
}

// HandshakeResult returns the result that a handshake has got, or nil.
func (c *Call) HandshakeResult() []byte { return c.server.result }

func (s *serverSide) sending(c *Call) { s.running, s.generation = true, c.Tie.N() }

func (s *serverSide) keepAnswer(c *Call, value []byte, rpc *jsonrpc.Error) {
	s.err = rpc
	if rpc == nil && c.Request.Kind == request.Handshake {
		s.result = bytes.Clone(value)
	}
}

// replaceAttempt prepares a resend of a request that the server may be working on.
func (s *serverSide) replaceAttempt(c *Call) {
	if c.Request.Method() == mcp.CallTool {
		s.cancelAttempt(c)
	}
	s.replaced = true
	c.Request.Rename()
}

// cancelAttempt tells the server, in the background, to stop working on an attempt
// that the transport has abandoned. Without sessions, closing the stream has done that.
func (s *serverSide) cancelAttempt(c *Call) {
	running := s.running
	s.running = false
	kind := c.Request.Kind
	if !running || c.role != forClient || kind != request.Message && kind != request.Resume || mcp.IsStateless(c.Request.HTTP.Header) {
		return
	}
	if c.Tie.Session != nil && c.Tie.Session.Current().N != s.generation {
		return
	}
	if c.Request.IsSigned() {
		return // Its resend has the same id, and would be cancelled too.
	}
	var ids []string
	for _, req := range c.Request.Pending.All {
		if !req.Answered {
			ids = append(ids, req.WireID)
		}
	}
	a, generation := c.newAgent(), c.Tie.Generation
	go func() {
		ctx, cancel := context.WithTimeout(a.ctx, courtesyTimeout)
		defer cancel()
		for _, id := range ids {
			params := `{"requestId":` + id + `,"reason":"the client has given up on this attempt"}`
			a.newCall(ctx, forCourtesy, generation, mcp.Cancelled, params).run()
		}
	}()
}

// advances notes a progress notification, and reports whether the client may have
// it. After a resend it may not, until the new attempt has caught up.
func (s *serverSide) advances(msg []byte) bool {
	token, progress := gjson.GetBytes(msg, "params.progressToken").Raw, gjson.GetBytes(msg, "params.progress").Num
	most, seen := s.progress[token]
	if seen && progress <= most {
		return !s.replaced
	}
	if s.progress == nil {
		s.progress = map[string]float64{}
	}
	if seen || len(s.progress) < maxProgressTokens {
		s.progress[token] = progress
	}
	return true
}
