package send

import (
	"errors"
	"net/http"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/request"
)

// A record is a call's status, which it keeps the Reporter told of.
type record struct {
	Status
	reporter  Reporter // reporter is nil if nobody follows the call.
	req       *request.Request
	began     time.Time
	lastFault *fault.Failure
	gotError  bool // A response was a JSON-RPC error.
	ended     bool
}

// sending notes the start of an attempt, or with resumed of a GET for the rest of its reply.
func (r *record) sending(resumed bool) {
	if !resumed {
		r.Status = Status{Attempts: r.Attempts + 1}
	}
	r.Failure = nil
	r.publish(Status{Attempts: r.Attempts})
}

// adopt notes that an earlier call has sent the request.
func (r *record) adopt() { r.Attempts = 1 }

func (r *record) noteResponse(isError bool) { r.gotError = r.gotError || isError }

func (r *record) received(resp *http.Response) { r.Code, r.Header = resp.StatusCode, resp.Header }

func (r *record) failed(f *fault.Failure) {
	r.Failure = f
	if f.Cause != fault.CauseAborted {
		r.Code, r.Header = f.Status, f.Header
	}
	if f.Cause != fault.CauseAborted && !errors.Is(f.Err, fault.ErrResendsOver) {
		r.lastFault = f
	}
	r.publish(r.Status)
}

func (r *record) answered() {
	r.Failure = nil
	r.publish(r.Status)
	if r.gotError {
		r.end(EndedError)
	} else {
		r.end(EndedAnswered)
	}
}

func (r *record) publish(s Status) {
	if r.reporter != nil {
		r.reporter.Progress(r.req, s)
	}
}

// end reports the call, unless that has been done.
func (r *record) end(how Ending) {
	if r.ended || r.reporter == nil {
		return
	}
	r.ended = true
	r.reporter.End(r.req, r.Status, how, time.Since(r.began))
}
