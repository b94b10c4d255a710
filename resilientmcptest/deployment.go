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
	s := d.current()
	if s == nil {
		badGateway(w)
		return
	}
	d.countRuns(body, 1)
	s.serve(w, r, func(status int) {
		if status == http.StatusNotFound && r.Header.Get(mcp.HeaderSession) != "" { // The server does not know the session.
			d.countRuns(body, -1)
		}
	})
}

// current returns the server, or nil in an outage.
func (d *deployment) current() *server {
	d.mu.Lock()
	defer d.mu.Unlock()
	if time.Now().Before(d.upAt) {
		return nil
	}
	return d.server
}

// countRuns adds n to the runs of each tool that body calls.
func (d *deployment) countRuns(body []byte, n int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, msg := range gjson.ParseBytes(body).Array() {
		if msg.Get("method").Str == mcp.CallTool {
			d.runs[msg.Get("params.name").Str] += n
		}
	}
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
