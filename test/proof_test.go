package test

import (
	"net/http"
	"testing"
	"time"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/stretchr/testify/assert"
)

func TestAKnownRefusalIsProofIfTheGatewaysAreTrusted(t *testing.T) {
	for name, refusal := range knownRefusals {
		subtest(t, name+"/from a server that lost the session", func(t *testing.T, r *rig) {
			r.server.SetRefusal(refusal)
			c := r.connect()
			r.forget()
			c.writeRunsOnce().succeeded()
			assert.Equal(t, 4, r.checksOf(c.session()))
			assert.Equal(t, 2, r.count("initialize"))
		}, resilientmcp.WithTrustedGateways())
		subtest(t, name+"/astray", func(t *testing.T, r *rig) {
			c := r.connect()
			r.Next("tools/call", refusal)
			c.writeRunsOnce().succeeded()
			assert.Equal(t, 4, r.checksOf(c.session()))
			assert.Equal(t, c.session(), r.last("tools/call").Session())
			assert.Equal(t, 1, r.count("initialize"))
		}, resilientmcp.WithTrustedGateways())
	}
}

func TestARoutersRefusalOnALiveSessionIsResentTwiceAtMost(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		r.Always("tools/call", knownRefusals["a router"])
		assert.Equal(t, "false", r.connect().write().failed().Get("data.mayHaveRun").Raw)
		assert.Equal(t, 3, r.count("tools/call"))
		assert.Equal(t, 1, r.count("initialize"))
	}, resilientmcp.WithTrustedGateways())
}

func TestAToolThatCrashesTheServerIsNotRunAgain(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		r.Next("tools/call", func(w http.ResponseWriter, req *mcptest.Request) {
			req.Answer(w)
			r.forget()
			page(502)(w, req)
		})
		c.writeRunsOnce().failed()
		assert.Equal(t, 1, r.count("initialize"))
		assert.True(t, c.write().failed().Get("data.stateLost").Bool())
		c.writeRunsOnce().succeeded()
	})
}

func TestARefusalThatANewSessionGetsTooIsNoProof(t *testing.T) {
	for name, fault := range map[string]mcptest.Fault{"refused": page(403), "not answered": hang} {
		subtest(t, name, func(t *testing.T, r *rig) {
			c := r.connect()
			r.Always("tools/call", page(403).Late())
			r.onCheck(page(403), fault)
			c.writeRunsOnce().failed()
			assert.Equal(t, 2, r.count("initialize"))
		})
	}
}

func TestWhich429IsProof(t *testing.T) {
	for name, refusal := range map[string]mcptest.Fault{
		"a page":                  page(429),
		"other JSON":              respond(429, mcptest.JSON, `{"error":"slow down"}`),
		"an error with a null id": rpcError(429, "null", -32000, "slow down"),
	} {
		subtest(t, name+" is", func(_ *testing.T, r *rig) {
			r.Next("tools/call", refusal)
			r.connect().writeRunsOnce().succeeded()
		})
	}
	for _, wait := range []string{"0", "1"} {
		subtest(t, "its own id, with a Retry-After of "+wait+", is if the gateways are trusted", func(_ *testing.T, r *rig) {
			r.Next("tools/call", rpcError(429, "$id", -32000, "slow down").With("Retry-After", wait))
			r.connect().writeRunsOnce().succeeded()
		}, resilientmcp.WithTrustedGateways())
	}
	for name, answer := range map[string]mcptest.Fault{
		"its own id, with Retry-After": rpcError(429, "$id", -32000, "the upstream API is limiting us").With("Retry-After", "1").Late(),
		"its own id":                   rpcError(429, "$id", -32000, "the upstream API is limiting us").Late(),
		"its own id, retyped":          rpcError(429, `"$id"`, -32000, "the upstream API is limiting us").Late(),
		"a result":                     respond(429, mcptest.JSON, "$answer"),
		"a result, with Retry-After":   respond(429, mcptest.JSON, "$answer").With("Retry-After", "1"),
		"a result, as an event":        respond(429, mcptest.SSE, event("$answer")),
	} {
		subtest(t, name+" is not", func(_ *testing.T, r *rig) {
			r.Always("tools/call", answer)
			r.connect().writeRunsOnce().response()
		})
	}
}

// An SDK answers a 401 by logging in and sending the request again.
func TestAWriteThatMayHaveRunGetsNoChallenge(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		r.Next("tools/call", func(w http.ResponseWriter, req *mcptest.Request) {
			req.Answer(w)
			r.forget()
			respond(400, "text/plain", "the worker is shutting down")(w, req)
		})
		r.Next("initialize", respond(401, "", "").With("WWW-Authenticate", "Bearer"))
		got := c.write()
		assert.Equal(t, 200, got.status, got.body)
		assert.Equal(t, 1, r.takeRuns("k"))
	})
}

func TestAHandlersOdd429IsNoProof(t *testing.T) {
	whole := `{"jsonrpc":"2.0","id":$id,"error":{"code":-32050,"message":"quota"}}`
	for name, f := range map[string]mcptest.Fault{
		"code is a string":            respond(429, mcptest.JSON, `{"jsonrpc":"2.0","id":$id,"error":{"code":"rate_limited","message":"quota"}}`),
		"error is a string":           respond(429, mcptest.JSON, `{"jsonrpc":"2.0","id":$id,"error":"quota"}`),
		"after a warning":             respond(429, mcptest.JSON, "Warning: slow query\n"+whole),
		"no version":                  respond(429, mcptest.JSON, `{"id":$id,"error":{"code":-32050,"message":"quota"}}`),
		"data in two lines":           respond(429, mcptest.SSE, "data: {\"jsonrpc\":\"2.0\",\"id\":$id,\ndata: \"error\":{\"code\":-32050,\"message\":\"quota\"}}\n\n"),
		"progress, and a late result": respond(429, mcptest.SSE, event(progress)).Then(after(time.Second, stream(event(response7)))),
		"two values in one event":     respond(429, mcptest.SSE, event(`{"jsonrpc":"2.0"}`+whole)),
		"a cut result before its id":  respond(429, mcptest.JSON, `{"result":{"content":[`).With("Retry-After", "1").Then(drop),
		"late body":                   respond(429, mcptest.JSON, "").Then(after(time.Second, respond(429, mcptest.JSON, whole))),
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			c := r.connect()
			r.Always("tools/call", f.Late())
			got := c.write()
			assert.Equal(t, 1, r.takeRuns("k"))
			assert.NotContains(t, got.body, "did not run")
		})
	}
}

func TestTheOldSessionsAnswerIsNoProof(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		busy := rpcError(200, "$id", -32603, "could not get a database session")
		r.Next("tools/call", busy.Late())
		r.Next("tools/list", busy)
		r.Always("initialize", rpcError(400, "null", -32600, "Invalid Request: Server already initialized"))
		c.write()
		assert.Equal(t, 1, r.takeRuns("k"))
	})
}

func TestAChallengeThatAHandlerWroteIsNoProof(t *testing.T) {
	for name, answer := range map[string]mcptest.Fault{
		"its own id": rpcError(403, "$id", -32050, "the second step needs another scope").Late(),
		"a result":   respond(401, mcptest.JSON, "$answer"),
	} {
		subtest(t, name, func(_ *testing.T, r *rig) {
			r.Next("tools/call", answer.With("WWW-Authenticate", "Bearer"))
			r.connect().writeRunsOnce()
		})
	}
}
