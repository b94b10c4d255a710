package mcptest

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"time"
)

// The content types of MCP.
const (
	JSON = "application/json"
	SSE  = "text/event-stream"
)

// Secret is in every error page, and must reach no error and no log.
const Secret = "db-password-hunter2"

// A Fault answers a request.
type Fault func(http.ResponseWriter, *Request)

// Pass is no fault: the backend answers.
func Pass(w http.ResponseWriter, r *Request) { r.Forward(w) }

// Drop closes the connection.
func Drop(http.ResponseWriter, *Request) { panic(http.ErrAbortHandler) }

// Hang waits until the client leaves.
func Hang(_ http.ResponseWriter, r *Request) { <-r.Context().Done() }

// After delays a fault, and leaves it out if the client has left by then.
func After(d time.Duration, f Fault) Fault {
	return func(w http.ResponseWriter, r *Request) {
		select {
		case <-time.After(d):
			f(w, r)
		case <-r.Context().Done():
		}
	}
}

// Respond answers with body, in which $id stands for the request's id and
// $answer for the backend's response. The backend runs only for the latter.
func Respond(status int, contentType, body string) Fault {
	return func(w http.ResponseWriter, r *Request) {
		text := strings.ReplaceAll(body, "$id", r.ID)
		if strings.Contains(text, "$answer") {
			text = strings.ReplaceAll(text, "$answer", r.Answer(w))
		}
		if w.Header()["Content-Type"] = nil; contentType != "" {
			w.Header().Set("Content-Type", contentType)
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, text)
	}
}

// Stream is Respond for a 200 with events.
func Stream(events string) Fault { return Respond(http.StatusOK, SSE, events) }

// ErrorPage answers as a gateway in trouble does.
func ErrorPage(status int) Fault {
	return Respond(status, "text/html; charset=utf-8", "<!doctype html><h1>Oops</h1><pre>"+Secret+"</pre>")
}

// RPCError answers with a JSON-RPC error. The id is JSON, or $id.
func RPCError(status int, id string, code int, message string) Fault {
	return Respond(status, JSON, fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"error":{"code":%d,"message":%q}}`, id, code, message))
}

// With adds a header to the answer.
func (f Fault) With(name, value string) Fault {
	return func(w http.ResponseWriter, r *Request) {
		w.Header().Add(name, value)
		f(w, r)
	}
}

// Then flushes what f wrote, and goes on with next.
func (f Fault) Then(next Fault) Fault {
	return func(w http.ResponseWriter, r *Request) {
		f(w, r)
		_ = http.NewResponseController(w).Flush()
		next(w, r)
	}
}

// Late lets the backend do the work before f answers.
func (f Fault) Late() Fault {
	return func(w http.ResponseWriter, r *Request) {
		r.Answer(w)
		f(w, r)
	}
}

// CutStream starts the response as an event, and closes the connection halfway.
func CutStream(w http.ResponseWriter, r *Request) {
	Stream(`data: {"jsonrpc":"2.0","id":$id,"resu`).Then(Drop).Late()(w, r)
}

// Mixed gives that share of POSTs one of the common faults, chosen by seed.
func Mixed(seed uint64, share float64) Fault { return Random(seed, share, commonFaults()...) }

// CodeOfTool is the code of the JSON-RPC errors by which tools fail under [Hostile].
const CodeOfTool = -32050

// Hostile is Mixed with more faults: those of HTTP/2, of gateways that say what they
// did, of odd replies, and of tools whose own errors look like proof that they did
// not run. It needs a [Network].
func Hostile(seed uint64, share float64) Fault {
	answer := Respond(http.StatusOK, JSON, "$answer")
	return Random(seed, share, append(commonFaults(),
		Fault(RefuseStream).Late(),
		answer.With("Connection", "close"), // over HTTP/2, a graceful GOAWAY
		ErrorPage(http.StatusMisdirectedRequest),
		ErrorPage(http.StatusTooEarly),
		ErrorPage(http.StatusTooManyRequests).With("Retry-After", "1"),
		EnvoyNoUpstream,
		HAProxyNoServer,
		Respond(http.StatusServiceUnavailable, "text/plain",
			"upstream connect error or disconnect/reset before headers. reset reason: connection termination").Late(),
		Respond(http.StatusNotFound, "text/plain; charset=utf-8", "404 page not found\n"),
		Respond(http.StatusOK, JSON, "$answer\n<!-- served by node 7 -->"),
		Stream("data: $answer\n"),
		fromTool(Respond(http.StatusNotFound, JSON, `{"detail":"order 17 not found"}`)),
		fromTool(Respond(http.StatusBadRequest, "text/plain", "browser session expired")),
		fromTool(RPCError(http.StatusOK, "$id", CodeOfTool, "Session not found")),
		fromTool(RPCError(http.StatusTooManyRequests, "$id", CodeOfTool, "quota used up")),
	)...)
}

// fromTool lets a tool run and answer with f. Other requests pass.
func fromTool(f Fault) Fault {
	return func(w http.ResponseWriter, r *Request) {
		if r.Name != "tools/call" {
			Pass(w, r)
			return
		}
		f.Late()(w, r)
	}
}

func commonFaults() []Fault {
	return []Fault{
		ErrorPage(http.StatusServiceUnavailable),
		ErrorPage(http.StatusBadGateway),
		ErrorPage(http.StatusGatewayTimeout).Late(),
		ErrorPage(http.StatusTooManyRequests),
		ErrorPage(http.StatusOK).Late(),
		Drop,
		Fault(Drop).Late(),
		CutStream,
	}
}

// Random gives that share of POSTs one of the faults, chosen by seed.
func Random(seed uint64, share float64, faults ...Fault) Fault {
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(seed, 0))
	return func(w http.ResponseWriter, r *Request) {
		mu.Lock()
		fault := Pass
		if r.Method == http.MethodPost && random.Float64() < share {
			fault = faults[random.IntN(len(faults))]
		}
		mu.Unlock()
		fault(w, r)
	}
}
