package mcptest

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync"
	"time"
)

// What gateways answer when they have forwarded nothing.
var (
	EnvoyNoUpstream = Respond(http.StatusServiceUnavailable, "text/plain", "no healthy upstream")
	TraefikNoServer = Respond(http.StatusServiceUnavailable, "text/plain; charset=utf-8", "no available server\n")
	HAProxyNoServer = Respond(http.StatusServiceUnavailable, "text/html",
		"<html><body><h1>503 Service Unavailable</h1>\nNo server is available to handle this request.\n</body></html>\n")
)

// FailOver delivers a request to the backend, loses the answer, and delivers the request
// to a second server, as HAProxy does with retry-on and redispatch.
func FailOver(second http.Handler) Fault {
	return func(w http.ResponseWriter, r *Request) {
		r.Forward(httptest.NewRecorder())
		again := *r
		again.backend = second
		again.Forward(w)
	}
}

// Limit passes that many requests in each second, and gives the others the refusal.
func Limit(perSecond int, refusal Fault) Fault {
	var mu sync.Mutex
	var second int64
	var passed int
	return func(w http.ResponseWriter, r *Request) {
		mu.Lock()
		if now := time.Now().Unix(); now != second {
			second, passed = now, 0
		}
		fault := refusal
		if passed < perSecond {
			fault = Pass
			passed++
		}
		mu.Unlock()
		fault(w, r)
	}
}

// A Bucket allows so many requests a second, and up to a burst of them at once, as nginx's limit_req does.
type Bucket struct {
	perSecond, burst float64

	mu     sync.Mutex
	tokens float64
	last   time.Time
}

// NewBucket returns a full Bucket.
func NewBucket(perSecond, burst float64) *Bucket {
	return &Bucket{perSecond: perSecond, burst: burst, tokens: burst, last: time.Now()}
}

// Take reports whether one more request is allowed.
func (b *Bucket) Take() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.tokens, b.last = min(b.burst, b.tokens+time.Since(b.last).Seconds()*b.perSecond), time.Now()
	if b.tokens < 1 {
		return false
	}
	b.tokens--
	return true
}

// CutIdle gives up on a backend that has sent nothing for d, as nginx does: with a
// 504 before the headers, and by closing the connection after them.
func CutIdle(d time.Duration) Fault {
	return func(w http.ResponseWriter, r *Request) {
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		watched := &idleWriter{ResponseWriter: w, limit: d, timer: time.AfterFunc(d, cancel)}
		defer watched.timer.Stop()

		upstream := *r
		upstream.Request = r.WithContext(ctx)
		upstream.Forward(watched)
		switch {
		case ctx.Err() == nil:
		case watched.began:
			Drop(w, r)
		default:
			ErrorPage(http.StatusGatewayTimeout)(w, r)
		}
	}
}

// An idleWriter restarts its timer at each flush.
type idleWriter struct {
	http.ResponseWriter
	limit time.Duration
	timer *time.Timer
	began bool
}

func (w *idleWriter) FlushError() error {
	w.began = true
	w.timer.Reset(w.limit)
	return http.NewResponseController(w.ResponseWriter).Flush()
}
