package httpsse

import (
	"context"
	"io"
	"sync"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/sse"
)

// A reply is the body of a response: the part of the server's stream that goes to
// one POST, or to the client's GET. Its events have no ids, for none can be resumed.
// A reply that is not read holds up the server's stream.
type reply struct {
	*io.PipeReader
	writer  *io.PipeWriter
	release func() // takes it out of its session

	begun chan struct{} // closed before its first message
	begin func()

	// The router reads these.
	requests []request
	open     int  // how many of them await their response
	mayAsk   bool // the server may send messages of its own while it works on them
}

// A request is what tells the server's messages for one request from the rest.
type request struct {
	message       wire.Message
	id            string
	progressToken string // empty if it has none
	answered      bool
}

// newReply returns the reply to messages, which is cut when ctx or the session ends.
func (s *session) newReply(ctx context.Context, messages []wire.Message) *reply {
	r := &reply{begun: make(chan struct{})}
	r.PipeReader, r.writer = io.Pipe()
	r.begin = sync.OnceFunc(func() { close(r.begun) })
	for _, m := range messages {
		if !m.IsRequest() {
			continue
		}
		r.requests = append(r.requests, request{message: m, id: keyOf(m.ID), progressToken: keyOf(m.Param("_meta.progressToken").Raw)})
		r.open++
		r.mayAsk = r.mayAsk || m.Method == mcp.Initialize || m.IsWrite()
	}

	cutAfter := func(ctx context.Context) (stop func() bool) {
		return context.AfterFunc(ctx, func() {
			r.writer.CloseWithError(context.Cause(ctx))
			s.router.remove(r)
		})
	}
	stopForClient, stopForSession := cutAfter(ctx), cutAfter(s.ctx)
	opens := len(messages) == 1 && messages[0].Method == mcp.Initialize
	r.release = func() {
		stopForClient()
		stopForSession()
		s.router.remove(r)
		if opens && !s.router.hasResult() {
			s.close()
		}
	}
	return r
}

func (r *reply) Close() error {
	r.release()
	return r.PipeReader.Close()
}

func (r *reply) hasBegun() bool {
	select {
	case <-r.begun:
		return true
	default:
		return false
	}
}

// write is for the goroutine that reads the server's stream.
func (r *reply) write(m wire.Message) {
	r.begin()
	_, _ = r.writer.Write(appendEvent(nil, m)) // the client may have left
	if m.IsResponse() && r.open == 0 {
		r.writer.Close()
	}
}

func appendEvent(dst []byte, m wire.Message) []byte {
	return sse.Append(dst, sse.Event{Name: "message", Data: m.Raw})
}

// keyOf returns a key for an id or a token, however the server respells it, or "" for any other JSON.
func keyOf(value string) string {
	if !jsonrpc.ValidID(value) {
		return ""
	}
	return "=" + jsonrpc.IDKey(value)
}
