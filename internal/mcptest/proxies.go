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

// Bucket passes that many requests a second, and up to a burst of them at once, as nginx's
// limit_req does. It gives the others the refusal.
func Bucket(perSecond, burst float64, refusal Fault) Fault {
	var mu sync.Mutex
	tokens, last := burst, time.Now()
	return func(w http.ResponseWriter, r *Request) {
		mu.Lock()
		tokens, last = min(burst, tokens+time.Since(last).Seconds()*perSecond), time.Now()
		fault := refusal
		if tokens >= 1 {
			fault = Pass
			tokens--
		}
		mu.Unlock()
		fault(w, r)
	}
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
