package send

import (
	"errors"
	"net/http"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/fault"
)

// A record is a call's status, which it keeps the Reporter told of.
type record struct {
	Status
	began     time.Time
	lastFault *fault.Failure
	gotError  bool // A response was a JSON-RPC error.
	ended     bool
}

// sending notes the start of an attempt, or with resumed of a GET for the rest of its reply.
func (r *record) sending(c *Call, resumed bool) {
	if !resumed {
		r.Status = Status{Attempts: r.Attempts + 1}
	}
	r.Failure = nil
	r.publish(c, Status{Attempts: r.Attempts})
}

func (r *record) received(resp *http.Response) { r.Code, r.Header = resp.StatusCode, resp.Header }

func (r *record) failed(c *Call, f *fault.Failure) {
	r.Failure = f
	if f.Cause != fault.CauseAborted {
		r.Code, r.Header = f.Status, f.Header
	}
	if f.Cause != fault.CauseAborted && !errors.Is(f.Err, fault.ErrResendsOver) {
		r.lastFault = f
	}
	r.publish(c, r.Status)
}

func (r *record) answered(c *Call) {
	r.Failure = nil
	r.publish(c, r.Status)
	if r.gotError {
		r.end(c, EndedError)
	} else {
		r.end(c, EndedAnswered)
	}
}

func (r *record) publish(c *Call, s Status) {
	if c.role == forClient {
		c.Reporter.Progress(c.Request, s)
	}
}

// end reports the call, unless that has been done.
func (r *record) end(c *Call, how Ending) {
	if r.ended || c.role != forClient {
		return
	}
	r.ended = true
	c.Reporter.End(c.Request, r.Status, how, r.began)
}
