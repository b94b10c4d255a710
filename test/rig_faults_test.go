package test

import (
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/tidwall/gjson"
)

// The faults that tests use most.
var (
	pass      mcptest.Fault = mcptest.Pass
	drop      mcptest.Fault = mcptest.Drop
	hang      mcptest.Fault = mcptest.Hang
	cutStream mcptest.Fault = mcptest.CutStream

	after    = mcptest.After
	page     = mcptest.ErrorPage
	respond  = mcptest.Respond
	stream   = mcptest.Stream
	rpcError = mcptest.RPCError
)

func asJSON(body string) mcptest.Fault { return respond(200, mcptest.JSON, body) }

func text(status int, body string) mcptest.Fault { return respond(status, "text/plain", body) }

// pause waits, and answers nothing.
func pause(d time.Duration) mcptest.Fault {
	return after(d, func(http.ResponseWriter, *mcptest.Request) {})
}

// inTurn gives each request the next of the faults, and the last to all that follow.
func inTurn(faults ...mcptest.Fault) mcptest.Fault {
	var turn atomic.Int64
	return func(w http.ResponseWriter, r *mcptest.Request) {
		faults[min(int(turn.Add(1)), len(faults))-1](w, r)
	}
}

// when gives the fault to the requests that match, and passes the others.
func when(match func(*mcptest.Request) bool, f mcptest.Fault) mcptest.Fault {
	return func(w http.ResponseWriter, r *mcptest.Request) {
		if match(r) {
			f(w, r)
		} else {
			pass(w, r)
		}
	}
}

func times(n int, f mcptest.Fault) []mcptest.Fault { return slices.Repeat([]mcptest.Fault{f}, n) }

var loginChallenge = page(401).With("WWW-Authenticate", `Bearer error="invalid_token"`)

var turnedAwayForAnHour = page(429).With("Retry-After", "3600")

var (
	cutAfterID = stream("id: e1\n" + event(progress) + "id: e2\ndata: {").Then(drop).Late()
	theRest    = stream("id: e2\n" + event(`{"jsonrpc":"2.0","id":2,"result":{}}`))
)

var (
	knownRefusal = mcptest.GoRefusal

	knownRefusals = map[string]mcptest.Fault{
		"Go":                   mcptest.GoRefusal,
		"Python":               mcptest.PythonRefusal,
		"TypeScript":           mcptest.TypeScriptRefusal,
		"TypeScript's example": mcptest.TypeScriptExampleRefusal,
		"Rust":                 mcptest.RustRefusal,
		"a router":             text(404, "404 page not found\n"),
	}

	// Each of these may come from a tool that ran, or from a server that lost the session.
	doubts = map[string]mcptest.Fault{
		"404 with other JSON":         respond(404, mcptest.JSON, `{"detail":"order 17 not found"}`),
		"404 with a page":             page(404),
		"404 with no body":            respond(404, "", ""),
		"400 about a session":         text(400, "browser session expired"),
		"400 in another language":     text(400, "Sitzung unbekannt"),
		"401 about a session":         text(401, "Your session has ended"),
		"403 with no challenge":       page(403),
		"409":                         page(409),
		"410":                         rpcError(410, "null", -32000, "Gone"),
		"422":                         rpcError(422, "$id", -32600, "Please start over"),
		"200 about a session":         rpcError(200, "$id", -32000, "No such SESSION"),
		"200, not initialized":        rpcError(200, "$id", -32002, "Server not initialized"),
		"200 with a null id":          rpcError(200, "null", -32600, "Invalid session"),
		"200 as an event":             stream(event(`{"jsonrpc":"2.0","id":$id,"error":{"code":-32000,"message":"Session expired"}}`)),
		"500 about a session":         rpcError(500, "$id", -32603, "session is closed"),
		"503 about a session":         rpcError(503, "null", -32000, "Session is being terminated"),
		"known words, under its id":   rpcError(404, "$id", -32001, "Session not found"),
		"known words, and more":       text(404, "session not found: b-17"),
		"known words, after others":   text(404, "browser session not found"),
		"known words, in other JSON":  respond(404, mcptest.JSON, `{"detail":"session not found"}`),
		"a router's words, in a page": respond(404, "text/html", "<h1>404 page not found</h1>"),
	}
)

// answerBatch answers the first n requests of a batch.
func answerBatch(n int) mcptest.Fault {
	return func(w http.ResponseWriter, r *mcptest.Request) {
		var responses []string
		for _, id := range gjson.Get(r.Body, "#.id").Array()[:n] {
			responses = append(responses, `{"jsonrpc":"2.0","id":`+id.Raw+`,"result":{}}`)
		}
		asJSON("["+strings.Join(responses, ",")+"]")(w, r)
	}
}

func acknowledge(filter string) mcptest.Fault {
	return stream(event(notification(acknowledged, `{"_meta":{"io.modelcontextprotocol/subscriptionId":$id},"notifications":`+filter+`}`)))
}

func subscribed(method string) mcptest.Fault {
	return stream(event(notification(acknowledged, subscriptionMeta)) + event(notification(method, subscriptionMeta)))
}
