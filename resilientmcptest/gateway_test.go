package resilientmcptest_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/bubble"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	. "github.com/resilientmcp/resilientmcp/resilientmcptest" //nolint:revive // The tables read better so.
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const charge = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"charge"}}`

func newServer() http.Handler { return new(mcptest.Server) }

// post calls the tool charge. It returns the status of a whole reply, or zero.
func post(ctx context.Context, g *Gateway) int {
	req, _ := http.NewRequestWithContext(ctx, http.MethodPost, g.URL, strings.NewReader(charge))
	resp, err := g.Transport().RoundTrip(req)
	if err != nil {
		return 0
	}
	defer resp.Body.Close()
	if _, err := io.ReadAll(resp.Body); err != nil {
		return 0
	}
	return resp.StatusCode
}

func TestFaults(t *testing.T) {
	for name, tc := range map[string]struct {
		fault        Fault
		status, runs int
	}{
		"none":           {Fault{}, 200, 1},
		"a status":       {Status(429).With("Retry-After", "1"), 429, 0},
		"a status, late": {RunThen(Status(502)), 502, 1},
		"a drop":         {Drop(), 0, 0},
		"a hang":         {Hang(), 0, 0},
		"a hang, late":   {RunThen(Hang()), 0, 1},
		"a cut reply":    {CutReply(), 0, 1},
	} {
		t.Run(name, func(t *testing.T) {
			bubble.Test(t, func(t *testing.T) {
				g := NewGateway(t, newServer)
				g.Next("tools/call", tc.fault)
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				assert.Equal(t, tc.status, post(ctx, g))
				assert.Equal(t, tc.runs, g.Runs("charge"))
				assert.Equal(t, 200, post(t.Context(), g))
				assert.Equal(t, 2, g.Requests("tools/call"))
			})
		})
	}
}

func TestAFaultLastsUntilItIsMended(t *testing.T) {
	g := NewGateway(t, newServer)
	g.Always("", Status(503))
	assert.Equal(t, 503, post(t.Context(), g))
	assert.Equal(t, 503, post(t.Context(), g))
	g.Mend()
	assert.Equal(t, 200, post(t.Context(), g))
}

func TestARedeployEndsWhatIsUnderWay(t *testing.T) {
	for name, tc := range map[string]struct {
		flushes bool
		status  int
	}{"before the headers": {false, 502}, "after them": {true, 0}} {
		t.Run(name, func(t *testing.T) {
			bubble.Test(t, func(t *testing.T) {
				servers := 0
				g := NewGateway(t, func() http.Handler {
					if servers++; servers > 1 {
						return newServer()
					}
					return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
						if tc.flushes {
							w.(http.Flusher).Flush()
						}
						<-r.Context().Done()
						_, _ = io.WriteString(w, "too late")
					})
				})
				status := make(chan int, 1)
				go func() { status <- post(t.Context(), g) }()
				synctest.Wait()

				g.Redeploy(3 * time.Second)
				require.Equal(t, tc.status, <-status)
				time.Sleep(3*time.Second - time.Millisecond)
				assert.Equal(t, 502, post(t.Context(), g))
				time.Sleep(time.Millisecond)
				assert.Equal(t, 200, post(t.Context(), g))
				assert.Equal(t, 2, g.Runs("charge"))
			})
		})
	}
}
