// Package mcptest has the parts that the tests, the benchmarks and the demo build
// a faulty path from: a gateway that injects faults, a balancer, a small MCP server
// that can take on the ways of the SDKs, and a network in memory. Package
// resilientmcptest gives users the general ones, behind a small API.
package mcptest

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"time"
)

// Any matches every request.
const Any = ""

// A Request is what a Gateway received.
type Request struct {
	*http.Request
	Name string // the JSON-RPC method, "response", or else the HTTP method
	ID   string // the JSON-RPC id, as it came
	Body string
	At   time.Time // of its arrival

	backend http.Handler
}

// Session returns the request's session id.
func (r *Request) Session() string { return r.Header.Get("Mcp-Session-Id") }

// Forward lets the backend answer the request.
func (r *Request) Forward(w http.ResponseWriter) {
	req := r.Clone(r.Context())
	req.Body = io.NopCloser(strings.NewReader(r.Body))
	r.backend.ServeHTTP(w, req)
}

// Answer has the backend serve the request, and returns the last JSON-RPC message
// of its reply. Of the reply's headers, w gets the session id.
func (r *Request) Answer(w http.ResponseWriter) string {
	rec := httptest.NewRecorder()
	r.Forward(rec)
	if id := rec.Header().Get("Mcp-Session-Id"); id != "" {
		w.Header().Set("Mcp-Session-Id", id)
	}
	answer := rec.Body.String()
	for line := range strings.Lines(answer) {
		if data, ok := strings.CutPrefix(line, "data: "); ok {
			answer = data
		}
	}
	return strings.TrimSpace(answer)
}

// A Gateway stands before a backend, and answers some requests in its place.
// A request is named by [Request.Name] or by its URL's path.
type Gateway struct {
	// Forgetful turns off the record of requests, for long runs.
	Forgetful bool

	mu      sync.Mutex
	backend http.Handler
	scripts []*script
	seen    []*Request
}

type script struct {
	name    string
	faults  []Fault
	forever bool
}

// SetBackend replaces the backend.
func (g *Gateway) SetBackend(h http.Handler) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.backend = h
}

// Next gives each of the next requests with that name one of the faults, in order.
func (g *Gateway) Next(name string, faults ...Fault) { g.add(&script{name: name, faults: faults}) }

// Always gives the fault to each request with that name that no earlier script takes.
func (g *Gateway) Always(name string, fault Fault) { g.add(&script{name, []Fault{fault}, true}) }

func (g *Gateway) add(s *script) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.scripts = append(g.scripts, s)
}

// Mend drops all faults.
func (g *Gateway) Mend() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.scripts = nil
}

// Seen returns the requests so far that have that name.
func (g *Gateway) Seen(name string) []*Request {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(g.seen), func(r *Request) bool { return !r.is(name) })
}

func (r *Request) is(name string) bool { return name == Any || name == r.Name || name == r.URL.Path }

func (g *Gateway) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	body, err := io.ReadAll(req.Body)
	if err != nil {
		return
	}
	r := &Request{Request: req, Name: req.Method, Body: string(body), At: time.Now()}
	var msg struct {
		ID     json.RawMessage
		Method string
	}
	if bytes.HasPrefix(body, []byte("{")) && json.Unmarshal(body, &msg) == nil {
		if r.ID = string(msg.ID); msg.Method != "" {
			r.Name = msg.Method
		} else if r.ID != "" {
			r.Name = "response"
		}
	}
	g.admit(r)(w, r)
}

func (g *Gateway) admit(r *Request) Fault {
	g.mu.Lock()
	defer g.mu.Unlock()
	if r.backend = g.backend; !g.Forgetful {
		g.seen = append(g.seen, r)
	}
	for _, s := range g.scripts {
		if r.is(s.name) && len(s.faults) > 0 {
			fault := s.faults[0]
			if !s.forever {
				s.faults = s.faults[1:]
			}
			return fault
		}
	}
	return Pass
}
