package check

import (
	"io"
	"net/http"
	"net/url"
	"slices"
	"sync"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
)

// headSize is how much of a body the tap keeps.
const headSize = 64 << 10

// An attempt is one HTTP exchange as it was on the wire.
type attempt struct {
	method        string // of the JSON-RPC message that was sent
	err           error  // if there was no response
	status        int
	header        http.Header
	head          []byte   // the start of the body
	location      *url.URL // of a redirect
	authorization string   // what the request carried
}

// A tap notes the exchanges that pass through it.
type tap struct {
	base http.RoundTripper

	mu       sync.Mutex // also guards each attempt's head
	attempts []*attempt
	opened   []string // session ids, oldest first
}

func (t *tap) RoundTrip(req *http.Request) (*http.Response, error) {
	body, err := wire.ReadBody(req)
	if err != nil {
		return nil, err
	}
	resp, err := t.base.RoundTrip(wire.WithBody(req, body))
	t.mu.Lock()
	defer t.mu.Unlock()
	a := &attempt{method: wire.ParsePayload(body).Method(), err: err}
	t.attempts = append(t.attempts, a)
	if err != nil {
		return nil, err
	}
	a.status, a.header = resp.StatusCode, resp.Header.Clone()
	a.authorization = resp.Request.Header.Get("Authorization")
	if resp.StatusCode/100 == 3 {
		a.location, _ = resp.Location()
	}
	if id := resp.Header.Get(mcp.HeaderSession); id != "" && !slices.Contains(t.opened, id) {
		t.opened = append(t.opened, id)
	}
	resp.Body = &tappedBody{resp.Body, t, a}
	return resp, nil
}

// take returns the attempts to send method since the last call. It forgets the
// others, which the transport made for ends of its own.
func (t *tap) take(method string) []attempt {
	t.mu.Lock()
	defer t.mu.Unlock()
	var taken []attempt
	for _, a := range t.attempts {
		if a.method == method {
			taken = append(taken, *a)
		}
	}
	t.attempts = nil
	return taken
}

// sessions returns the ids of the sessions that the server has opened, oldest first.
func (t *tap) sessions() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.opened)
}

type tappedBody struct {
	io.ReadCloser
	tap     *tap
	attempt *attempt
}

func (b *tappedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.tap.mu.Lock()
	defer b.tap.mu.Unlock()
	room := headSize - len(b.attempt.head)
	b.attempt.head = append(b.attempt.head, p[:min(n, room)]...)
	return n, err
}
