package check

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
)

func newSDKServer(*http.Request) *sdk.Server {
	server := sdk.NewServer(&sdk.Implementation{Name: "sdk", Version: "2"}, nil)
	server.AddTool(&sdk.Tool{Name: "tool", InputSchema: json.RawMessage(`{"type":"object"}`)}, nil)
	return server
}

func TestHTTPSSEServerIsUsable(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.SetBackend(sdk.NewSSEHandler(newSDKServer, nil))
		report, text := r.check()
		require.True(t, report.Usable, text)
		assert.Contains(t, report.Transport, "HTTP+SSE")
		assert.Equal(t, 1, *report.Tools)
		assert.Len(t, report.Problems, 1, text)
		synctest.Wait()
		assert.Error(t, r.Seen("GET")[0].Context().Err(), "the stream was left open")
	})
}

func TestServerOfTheStatelessProtocolAlone(t *testing.T) {
	const refusal = `{"jsonrpc":"2.0","id":$id,"error":{"code":-32022,"message":"Unsupported","data":{"supported":["2026-07-28"]}}}`
	for _, pinned := range []bool{false, true} {
		withRig(t, func(t *testing.T, r *rig) {
			r.SetBackend(sdk.NewStreamableHTTPHandler(newSDKServer, &sdk.StreamableHTTPOptions{Stateless: true}))
			r.Always("initialize", mcptest.Respond(400, mcptest.JSON, refusal))
			if pinned {
				r.options.Transport = []resilientmcp.Option{resilientmcp.WithProtocolVersion("2025-06-18", nil)}
			}
			report, text := r.check()
			assert.Equal(t, !pinned, report.Usable)
			assert.Contains(t, text, "most hosts cannot use it")
			assert.NotContains(t, text, "--protocol-version")
		})
	}
}

func TestUnknownMethodThatGets500IsNoOutage(t *testing.T) {
	unknown := mcptest.Respond(500, mcptest.JSON, `{"trace":"`+strings.Repeat("x", 5000)+`","message":"Unsupported method"}`)
	withRig(t, func(t *testing.T, r *rig) {
		r.Always("server/discover", unknown)
		report, text := r.check()
		assert.Empty(t, report.Problems, text)

		r.Always("tools/list", unknown)
		_, text = r.check()
		assert.Contains(t, text, "does not know tools/list")
		assert.NotContains(t, text, "--retry-window")
	})
}

func TestRedirectToPlainHTTP(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.options.URL.Scheme, r.options.Base = "https", &http.Transport{DialTLSContext: r.network.Dial}
		r.Always(mcptest.Any, redirect(307, "http://mcp.test/mcp/"))
		_, text := r.check()
		assert.Contains(t, text, "to plain HTTP")
		assert.Contains(t, text, "try https://mcp.test/mcp/ as the URL")
		assert.NotContains(t, text, "use its URL")
	})
}

func TestServerThatADeleteShutsDown(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.Always("DELETE", func(w http.ResponseWriter, req *mcptest.Request) {
			r.Always("initialize", mcptest.ErrorPage(404))
			req.Forward(w)
		})
		report, _ := r.check()
		require.Len(t, report.Problems, 1)
		assert.Contains(t, report.Problems[0].What, "DELETE")
		assert.Equal(t, "--post-only", report.Problems[0].Flag)
	})
}

func TestCauseIsNamed(t *testing.T) {
	for says, arrange := range map[string]func(*rig){
		"not enabled":       func(r *rig) { r.Always(mcptest.Any, mcptest.Respond(403, mcptest.JSON, `{"message":"not enabled"}`)) },
		"wants credentials": func(r *rig) { r.Always(mcptest.Any, mcptest.ErrorPage(407)) },
		"Flag: --protocol-version": func(r *rig) {
			r.Always(mcptest.Any, mcptest.Respond(400, "text/plain", "Bad Request: Unsupported protocol version"))
		},
		"wants a client certificate": func(r *rig) {
			r.Always(mcptest.Any, mcptest.Respond(400, "text/html", "<title>400 No required SSL certificate was sent</title>"))
		},
		"another origin, http://other.test": func(r *rig) {
			r.Always("GET", mcptest.Stream("event: endpoint\ndata: http://other.test/messages\n\n").Then(mcptest.Hang))
			r.Always(mcptest.Any, mcptest.ErrorPage(405))
		},
	} {
		withRig(t, func(t *testing.T, r *rig) {
			arrange(r)
			_, text := r.check()
			assert.Contains(t, text, says)
		})
	}
}

func TestLostSessionAsA200WithANullID(t *testing.T) {
	const refusal = `{"jsonrpc":"2.0","id":null,"error":{"code":-32600,"message":"Invalid Request"}}`
	for _, fault := range []mcptest.Fault{mcptest.Respond(200, mcptest.JSON, refusal), mcptest.Stream("data: " + refusal + "\n\n")} {
		withRig(t, func(t *testing.T, r *rig) {
			r.server.SetRefusal(fault)
			report, text := r.check()
			assert.Equal(t, `200 OK, error -32600 "Invalid Request"`, report.UnknownSession)
			assert.Contains(t, text, "an unknown session gets an error with status 200 and not 404")
		})
	}
}

func TestReportShowsNoKeyInAPath(t *testing.T) {
	const key, othersKey = "0b9e4c1e-7d52-4f0a-9c3b-5a6d7e8f9a0b", "k3y0123456789abcdef0123456"
	for _, fault := range []mcptest.Fault{
		mcptest.Pass, mcptest.ErrorPage(401), redirect(307, "https://other.test/"+othersKey),
		mcptest.Respond(403, mcptest.JSON, `{"message":"no route for /s/`+key+`"}`),
	} {
		withRig(t, func(t *testing.T, r *rig) {
			r.options.URL.Path, r.options.Login.Resource = "/s/"+key+"/mcp", "http://mcp.test/s/"+key
			r.Always(mcptest.Any, fault)
			report, text := r.check()
			assert.Equal(t, "http://mcp.test/s/OMITTED/mcp", report.URL)
			assert.NotRegexp(t, key+"|"+othersKey, text)
		})
	}
}
