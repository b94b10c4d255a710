package resilientmcptest

import (
	"bytes"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/tidwall/gjson"
)

// A deployment is what lies behind a gateway: one server after another, or none.
type deployment struct {
	newHandler func() http.Handler

	mu     sync.Mutex
	server *server // server is nil between a stop and a start.
	upAt   time.Time
	runs   map[string]int
}

func (d *deployment) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // The gateway has it in memory.
	r.Body = io.NopCloser(bytes.NewReader(body))
	if s := d.admit(body); s != nil {
		s.ServeHTTP(w, r)
	} else {
		badGateway(w)
	}
}

// admit returns the server for a request with that body, or nil in an outage.
func (d *deployment) admit(body []byte) *server {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.server == nil || time.Now().Before(d.upAt) {
		return nil
	}
	for _, msg := range gjson.ParseBytes(body).Array() {
		if msg.Get("method").Str == mcp.CallTool {
			d.runs[msg.Get("params.name").Str]++
		}
	}
	return d.server
}

func (d *deployment) runsOf(tool string) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.runs[tool]
}

func (d *deployment) stop() { d.replace(nil, 0) }

// start has a new server answer after the outage.
func (d *deployment) start(outage time.Duration) { d.replace(startServer(d.newHandler()), outage) }

func (d *deployment) replace(next *server, outage time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.server != nil {
		d.server.kill()
	}
	d.server, d.upAt = next, time.Now().Add(outage)
}

func badGateway(w http.ResponseWriter) {
	http.Error(w, http.StatusText(http.StatusBadGateway), http.StatusBadGateway)
}
