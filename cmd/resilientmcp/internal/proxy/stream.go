package proxy

import (
	"io"
	"sync"
	"time"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/relay"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/sse"
)

const (
	// A stream that is silent for idleTime gets idleComment. Python's client stops
	// listening for good after two silent spells of 300 s.
	idleTime    = 15 * time.Second
	idleComment = ": idle\n\n"
)

// A stream is the body that a client gets in place of the transport's stream.
type stream struct {
	*io.PipeReader
	source io.Closer
}

func (s stream) Close() error {
	s.PipeReader.Close()
	return s.source.Close()
}

// relayStream returns the events of reply, with comments while there are none.
// The transport's keepalive events are only for a client that has reconnected:
// go-sdk ends a session whose streams bring no new id, and Python warns of each.
func (x *exchange) relayStream(reply *relay.Reply, reconnected bool) io.ReadCloser {
	source := reply.Response.Body
	reader, writer := io.Pipe()
	// A pipe keeps each Write whole, so no comment lands inside an event. A Write
	// fails only once the stream is closed, which ends the source too.
	idle := startIdleTimer(func() { _, _ = io.WriteString(writer, idleComment) })
	go func() {
		defer writer.Close()
		defer idle.stop()
		err := wire.ReadEvents(source, x.proxy.client.MaxMessageSize, func(event *sse.Event) {
			if event.Name == sse.KeepAlive && len(event.Data) == 0 && !reconnected {
				return
			}
			_, _ = writer.Write(event.Raw)
			idle.restart()
		})
		// Without an answer, Python's and TypeScript's clients would wait for ever.
		if err != nil && x.sent.HasRequest() && x.sent.Method() != mcp.SubscriptionsListen {
			response := x.sent.ErrorResponse(reply.FailureOf(err))
			_, _ = writer.Write(sse.Append(nil, sse.Event{Name: "message", Data: response}))
		}
	}()
	return stream{reader, source}
}

// An idleTimer calls a function after each idleTime without a restart.
type idleTimer struct {
	mu    sync.Mutex
	timer *time.Timer // nil once stopped
}

func startIdleTimer(onIdle func()) *idleTimer {
	t := new(idleTimer)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.timer = time.AfterFunc(idleTime, func() {
		onIdle()
		t.restart()
	})
	return t
}

func (t *idleTimer) restart() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.timer != nil {
		t.timer.Reset(idleTime)
	}
}

func (t *idleTimer) stop() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.timer.Stop()
	t.timer = nil
}
