package proxy

import (
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"strconv"
	"sync"
	"time"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/upstream"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
)

// unforwarded are the headers that concern the way to the proxy alone. Without
// Accept-Encoding, net/http asks for gzip and unpacks it, so replies can be read.
var unforwarded = []string{"Origin", "Referer", "Accept-Encoding", "Expect", "Connection", "Upgrade"}

func (p *Proxy) serveMCP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodPost && r.Method != http.MethodGet && r.Method != http.MethodDelete {
		w.Header().Set("Allow", "GET, POST, DELETE")
		http.Error(w, "MCP has only GET, POST and DELETE", http.StatusMethodNotAllowed)
		return
	}
	came := time.Now()
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, int64(p.client.MaxMessageSize)))
	if errors.As(err, new(*http.MaxBytesError)) {
		p.refuse(w, wire.Payload{}, http.StatusRequestEntityTooLarge, wire.TooLarge(fault.Code, p.client.MaxMessageSize))
		return
	}
	if err != nil {
		p.refuse(w, wire.Payload{}, http.StatusBadRequest, wire.Payload{}.Failure("it could not be read: "+err.Error(), fault.Data{}))
		return
	}
	sent := wire.ParsePayload(body)
	if p.clients.mayAbandon(r.Header, sent) {
		r = r.WithContext(resilientmcp.ResendUntil(r.Context(), came.Add(p.client.Patience)))
	}

	if r.Method != http.MethodGet && sent.Method() != mcp.SubscriptionsListen {
		done := p.calls.Add()
		defer done()
	}
	switch {
	case p.draining.Load() && sent.HasRequest():
		p.refuse(w, sent, http.StatusServiceUnavailable, sent.Failure(errShuttingDown.Error(), fault.Data{}))
	case r.Header.Get("Authorization") != "" && !p.client.MaySendCredentials():
		cause, advice := wire.SplitAdvice(upstream.ErrPlainHTTP.Error())
		p.refuse(w, sent, http.StatusForbidden, sent.Failure(cause, fault.Data{Advice: advice}))
	default:
		p.relay(w, r, sent)
	}
}

// refuse answers a request that is not sent on.
func (p *Proxy) refuse(w http.ResponseWriter, sent wire.Payload, status int, failure wire.Error) {
	p.client.Logger.Warn("resilientmcp: request refused", "error", failure.ForLog())
	body := sent.ErrorResponse(failure)
	w.Header().Set("Content-Type", mcp.JSON)
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(status)
	_, _ = w.Write(body) // the client may have left
}

func (p *Proxy) relay(w http.ResponseWriter, r *http.Request, sent wire.Payload) {
	reverse := httputil.ReverseProxy{
		Rewrite: func(pr *httputil.ProxyRequest) {
			for _, name := range unforwarded {
				pr.Out.Header.Del(name)
			}
		},
		Transport:  &exchange{proxy: p, sent: sent, clientAuthorized: r.Header.Get("Authorization") != ""},
		BufferPool: copyBuffers{},
		ErrorLog:   slog.NewLogLogger(p.client.Logger.Handler(), slog.LevelDebug),
	}
	reverse.ServeHTTP(w, r)
}

// copyBufferSize is small, because each idle stream holds a buffer.
const copyBufferSize = 8 << 10

var copyBufferPool = sync.Pool{New: func() any { return new([copyBufferSize]byte) }}

// copyBuffers is an [httputil.BufferPool].
type copyBuffers struct{}

func (copyBuffers) Get() []byte  { return copyBufferPool.Get().(*[copyBufferSize]byte)[:] }
func (copyBuffers) Put(b []byte) { copyBufferPool.Put((*[copyBufferSize]byte)(b)) }
