package test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOtherTrafficIsNotTouched(t *testing.T) {
	for name, tc := range map[string]struct{ method, contentType, accept, body string }{
		"page":           {method: "GET"},
		"event stream":   {method: "GET", accept: mcptest.SSE},
		"DELETE":         {method: "DELETE"},
		"PUT":            {"PUT", mcptest.JSON, "", request("1", "tools/list", "{}")},
		"REST":           {"POST", mcptest.JSON, "", `{"id":1,"method":"tools/list"}`},
		"nested version": {"POST", mcptest.JSON, "", `{"a":{"jsonrpc":"2.0"},"id":1,"method":"tools/list"}`},
		"JSON-RPC 1":     {"POST", mcptest.JSON, "", `{"jsonrpc":"1.0","id":1,"method":"tools/list"}`},
		"Ethereum":       {"POST", mcptest.JSON, mcptest.JSON, request("1", "eth_blockNumber", "[]")},
		"A2A":            {"POST", mcptest.JSON, mcptest.JSON, request("1", "tasks/get", `{"id":"t"}`)},
		"cut JSON":       {"POST", mcptest.JSON, "", `{"jsonrpc":"2.0","id":`},
		"deep JSON":      {"POST", mcptest.JSON, "", strings.Repeat("[", 1<<20)},
		"empty array":    {"POST", mcptest.JSON, "", `[]`},
		"login form":     {"POST", typeForm, "", "user=a&token=b"},
		"upload":         {"POST", "image/png", "", "\x89PNG"},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.Always(mcptest.Any, page(503))
			c := r.client().with("Content-Type", tc.contentType).with("Accept", tc.accept)
			got := r.do(c.request(tc.method, tc.body))
			assert.Equal(t, 503, got.status)
			assert.Contains(t, got.body, mcptest.Secret)
			assert.Equal(t, 1, r.count(mcptest.Any))
			assert.Equal(t, tc.body, r.last(mcptest.Any).Body)
			assert.Empty(t, r.logged())
		})
	}
}

func TestARequestIsRecognisedHoweverItIsWritten(t *testing.T) {
	large := `{"name":"write","arguments":{"text":"` + strings.Repeat(`\"id\":9,`, 1<<17) + `"}}`
	for name, tc := range map[string]struct{ body, id string }{
		"id 0":           {request("0", "tools/call", "{}"), "0"},
		"negative id":    {request("-1", "tools/call", "{}"), "-1"},
		"id past 2^53":   {request("9007199254740993", "tools/call", "{}"), "9007199254740993"},
		"empty id":       {request(`""`, "tools/call", "{}"), `""`},
		"escaped id":     {request(`"a\"\u00e9<"`, "tools/call", "{}"), `"a\"\u00e9<"`},
		"reversed":       {`{"params":{"id":2},"method":"tools/call","id":1,"jsonrpc":"2.0"}`, "1"},
		"escaped keys":   {`{"json\u0072pc":"2\u002e0","\u0069d":1,"method":"tools\/call"}`, "1"},
		"indented":       {"\r\n{\r\n\t\"jsonrpc\" : \"2.0\" ,\r\n\t\"id\" : 1 ,\r\n\t\"method\" : \"tools/call\"\r\n}\r\n", "1"},
		"large":          {request("1", "tools/call", large), "1"},
		"large, id last": {`{"method":"tools/call","params":` + large + `,"jsonrpc":"2.0","id":1}`, "1"},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.Always(mcptest.Any, page(500))
			got := r.client().with("Accept", "").with("Content-Type", "Application/JSON; charset=UTF-8").post(tc.body)
			got.id = tc.id
			got.failed()
			assert.Equal(t, tc.body, r.last(mcptest.Any).Body)
		})
	}
}

func TestHeadersMarkAnUnknownMethodAsMCP(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		r.Always(mcptest.Any, page(503))
		plain := r.client().with("Accept", "")
		plain.with("Accept", "Text/Event-Stream;q=0.9,application/json").call("vendor/do", "{}").failed()
		plain.with("Mcp-Method", "vendor/do").call("vendor/do", "{}").failed()
		assert.Equal(t, 2, r.count("vendor/do"), "an unknown method is not resent")
	})
}

func TestErrorStatuses(t *testing.T) {
	for _, status := range []int{400, 403, 405, 406, 409, 410, 413, 415, 422, 500, 501, 502, 503, 504, 520} {
		subtest(t, http.StatusText(status), func(t *testing.T, r *rig) {
			c := r.connect()
			r.Always(mcptest.Any, page(status))
			assert.EqualValues(t, status, c.write().failed().Get("data.httpStatus").Int())
			assert.Equal(t, 202, c.notify("notifications/progress", "{}").status)
			assert.Equal(t, 202, c.post(`{"jsonrpc":"2.0","id":1,"result":{}}`).status)
			assert.Equal(t, 204, c.delete().status)
		})
	}
}

func TestAChallengeKeepsItsStatus(t *testing.T) {
	for _, status := range []int{401, 403} {
		subtest(t, http.StatusText(status), func(t *testing.T, r *rig) {
			c := r.connect()
			r.Always(mcptest.Any, page(status).With("WWW-Authenticate", `Bearer scope="a"`))
			got := c.list()
			assert.Equal(t, status, got.status)
			assert.Equal(t, `Bearer scope="a"`, got.header.Get("WWW-Authenticate"))
			assert.Equal(t, "false", got.response().Get("error.data.mayHaveRun").Raw)
			assert.Equal(t, status, c.notify("notifications/progress", "{}").status)
			assert.Equal(t, 1, r.count("tools/list"))
		})
	}
}

func TestAnUnknownEndpointKeepsTheStatusesThatTellItsProtocol(t *testing.T) {
	for _, status := range []int{400, 404, 405} {
		subtest(t, http.StatusText(status), func(t *testing.T, r *rig) {
			c := r.client()
			r.Always("tools/call", page(status))
			got := c.write()
			assert.Equal(t, status, got.status)
			assert.Empty(t, got.body)

			c.discover().succeeded()
			c.write().failed()
			assert.Equal(t, status, c.at(endpoint+"?tenant=b").write().status)
		})
	}
}

func TestAServersOwnError(t *testing.T) {
	subtest(t, "in a 4xx stands, under the right id", func(t *testing.T, r *rig) {
		r.Next("tools/call", rpcError(400, "null", -32602, "bad arguments"))
		got := r.connect().write()
		assert.Equal(t, 200, got.status)
		assert.JSONEq(t, `{"code":-32602,"message":"bad arguments"}`, got.response().Get("error").Raw)
	})
	subtest(t, "in a 5xx is wrapped", func(t *testing.T, r *rig) {
		r.Next("tools/call", rpcError(500, "$id", -32003, "out of\n\"ink\""))
		e := r.connect().write().failed()
		assert.EqualValues(t, -32003, e.Get("data.serverError.code").Int())
		assert.Contains(t, e.Get("message").Str, `(out of "ink"); it may have run.`)
	})
}

func TestAnErrorBodyIsReadBriefly(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		r.Next("tools/call", page(502).Then(hang), respond(502, "text/html", strings.Repeat("x", 1<<20)).Then(hang))
		c := r.connect()
		stalled, endless := c.write(), c.write()
		stalled.failed()
		endless.failed()
		assert.Equal(t, 500*time.Millisecond, stalled.took)
		assert.Zero(t, endless.took)
	})
}

func TestBatches(t *testing.T) {
	batch := func(second string) string {
		return "[" + request("1", "ping", "{}") + "," + notification("notifications/initialized", "{}") + "," + request(`"b"`, second, "{}") + "]"
	}
	for name, tc := range map[string]struct {
		second string
		faults []mcptest.Fault
		failed []bool
	}{
		"healthy":              {"tools/call", []mcptest.Fault{answerBatch(2)}, []bool{false, false}},
		"safe ones are resent": {"tools/list", []mcptest.Fault{page(503), answerBatch(2)}, []bool{false, false}},
		"a write stops that":   {"tools/call", []mcptest.Fault{page(503)}, []bool{true, true}},
		"half answered":        {"tools/list", []mcptest.Fault{answerBatch(1)}, []bool{false, true}},
		"cut after one":        {"tools/list", []mcptest.Fault{stream(event(`{"jsonrpc":"2.0","id":1,"result":{}}`)).Then(drop)}, []bool{false, true}},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			c := r.connect()
			r.Next(http.MethodPost, tc.faults...)
			msgs := c.post(batch(tc.second)).messages()
			require.Len(t, msgs, 2)
			for i, id := range []string{"1", `"b"`} {
				assert.Equal(t, id, msgs[i].Get("id").Raw)
				assert.Equal(t, tc.failed[i], msgs[i].Get("error").Exists())
			}
			assert.Len(t, tc.faults, r.count(http.MethodPost))
		})
	}
}

func TestHTTPSSEClientsAreLeftAlone(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.client().with("Accept", "")
		r.Next("initialize", respond(202, "text/plain", "Accepted"))
		r.Next("tools/list", respond(202, "", ""), page(503), page(503))
		assert.Equal(t, "Accepted", c.initialize().body)
		assert.Equal(t, 202, c.list().status)
		assert.Equal(t, 503, c.list().status)
		r.client().list().succeeded() // it accepts SSE, so it is not theirs
	})
}

func TestATokenFieldAloneDoesNotMakeAFormOAuths(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		r.Always(mcptest.Any, page(500))
		got := r.oauth("/api/chat.postMessage", typeForm).post("token=abc&text=hello")
		assert.Equal(t, 500, got.status)
		assert.Contains(t, got.body, "Oops")
	})
}
