package resilientmcp

import (
	"context"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
)

// A progress records how far net/http got with a request.
type progress struct {
	dialing, connected, heard atomic.Bool

	trace    httptrace.ClientTrace
	composed bool // with the caller's hooks, so it cannot serve another
}

var progresses = sync.Pool{New: func() any {
	p := new(progress)
	p.trace.GetConn = func(string) { p.dialing.Store(true) }
	p.trace.GotConn = func(httptrace.GotConnInfo) { p.connected.Store(true) }
	p.trace.GotFirstResponseByte = func() { p.heard.Store(true) }
	return p
}}

func traceProgress(ctx context.Context) (context.Context, *progress) {
	var p *progress
	if httptrace.ContextClientTrace(ctx) == nil {
		p = progresses.Get().(*progress)
	} else {
		p = progresses.New().(*progress)
		p.composed = true
	}
	return httptrace.WithClientTrace(ctx, &p.trace), p
}

// recycle is for after a response has come, when each of the hooks has had its turn.
func (p *progress) recycle() {
	if !p.composed {
		p.dialing.Store(false)
		p.connected.Store(false)
		p.heard.Store(false)
		progresses.Put(p)
	}
}
