package interop

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	mcpgo "github.com/mark3labs/mcp-go/mcp"
	mcpgoserver "github.com/mark3labs/mcp-go/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
)

// Only in the session protocol is the answer to a server's question a message of its own.

// requireAnswered checks that the tool "ask" gets the client's answer, having asked once.
func (r rig) requireAnswered() {
	r.t.Helper()
	name, err := r.call(r.ctx, "ask", arguments{})
	require.NoError(r.t, err)
	require.Equal(r.t, "Ada", name)
	r.requireHeard("asked Who?")
	synctest.Wait()
	require.Empty(r.t, r.heard, "the question came twice")
}

func TestAnswerIsResent(t *testing.T) {
	for name, fault := range map[string]mcptest.Fault{"before it arrives": badGateway, "after it arrives": badGateway.Late()} {
		t.Run(name, func(t *testing.T) {
			each(t, []protocol{legacy}, func(_ *testing.T, r rig) {
				r.connect()
				r.Next("response", fault)
				r.requireAnswered()
				r.requireSameSession()
			})
		})
	}
}

func TestLostAnswerFailsTheCallThatAsked(t *testing.T) {
	each(t, []protocol{legacy}, func(t *testing.T, r rig) {
		r.connect()
		r.Always("response", badGateway)

		_, err := r.call(r.ctx, "ask", arguments{})
		require.ErrorContains(t, err, "502")
		require.ErrorContains(t, err, "it may have run")
		r.until("the server is told to cancel the call", func() bool { return len(r.Seen("notifications/cancelled")) > 0 })
		r.requireSameSession()
	})
}

// mcp-go's server says 400 to a second copy of an answer, while its tool goes on.
func TestRefusedCopyOfAnAnswerFailsNoCall(t *testing.T) {
	each(t, []protocol{legacy}, func(t *testing.T, r rig) {
		r.SetBackend(mcpGoServerThatAsks(3 * time.Second))
		r.connect(resilientmcp.WithProtocolVersion("2025-11-25", nil))
		synctest.Wait() // It may ask on the listening stream.

		var statusOfCopy atomic.Int64
		r.Next("response", badGateway.Late(), func(w http.ResponseWriter, req *mcptest.Request) {
			rec := httptest.NewRecorder()
			req.Forward(rec)
			statusOfCopy.Store(int64(rec.Code))
			mcptest.Respond(rec.Code, rec.Header().Get("Content-Type"), rec.Body.String())(w, req)
		})
		r.requireAnswered()
		assert.EqualValues(t, http.StatusBadRequest, statusOfCopy.Load())

		r.requireAnswered()
		assert.Len(t, r.Seen("initialize"), 1)
	})
}

// mcpGoServerThatAsks has the tool "ask", which works for a while once it has its answer.
func mcpGoServerThatAsks(work time.Duration) http.Handler {
	s := mcpgoserver.NewMCPServer("interop", "1", mcpgoserver.WithElicitation())
	s.AddTool(mcpgo.NewTool("ask"), func(ctx context.Context, _ mcpgo.CallToolRequest) (*mcpgo.CallToolResult, error) {
		params := mcpgo.ElicitationParams{Message: question().Message, RequestedSchema: question().RequestedSchema}
		res, err := s.RequestElicitation(ctx, mcpgo.ElicitationRequest{Params: params})
		if err != nil {
			return nil, err
		}
		time.Sleep(work)
		content, _ := res.Content.(map[string]any)
		return mcpgo.NewToolResultText(fmt.Sprint(content["name"])), nil
	})
	return mcpgoserver.NewStreamableHTTPServer(s, mcpgoserver.WithStreamableHTTPLogger(slog.New(slog.DiscardHandler)))
}
