package standby

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tidwall/gjson"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/connection"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
)

// This file has the goroutine that ends an outage. It makes one attempt at a time.

const (
	// The pause after a failed attempt grows from firstPause. The library resends within each attempt.
	firstPause      = time.Second
	maxPause        = 15 * time.Second
	maxRefusedPause = time.Minute

	// minGap spaces the attempts that requests ask for.
	minGap = 500 * time.Millisecond

	// attemptTime is how long an attempt may be without an answer, unless a request may wait longer.
	attemptTime = 90 * time.Second
)

// restartAdvice is for a host that was told of a protocol or a version which the server lacks.
const restartAdvice = "restart this server in the host"

var errSilent = errors.New("the server has not answered")

// A dialer is the state of connect.
type dialer struct {
	*outage
	loginSeen bool // an attempt that could have the user log in has ended in a 401
}

// connect sends the host's handshake until the server accepts it, or the outage is dropped.
// a is an attempt that has been made already, or nil.
func (o *outage) connect(a *attempt) {
	defer o.stop()
	d := &dialer{outage: o}
	if a == nil {
		a = d.dial(false)
	}
	for pause := firstPause; ; {
		a = d.watch(a)
		if o.ctx.Err() != nil {
			a.abandon()
			return
		}
		f, failed := d.judge(a.answer)
		if !failed {
			o.finish(a)
			return
		}
		o.owner.work.Go(a.abandon)
		o.noteFailure(f)

		if o.owner.options.Login.AwaitsUser() {
			pause = firstPause
		}
		forRequest := d.rest(pause, a.began.Add(minGap))
		if o.ctx.Err() != nil {
			return
		}
		pause = min(2*pause, maxPauseAfter(f))
		a = d.dial(forRequest)
	}
}

func maxPauseAfter(f failure) time.Duration {
	if f.refused {
		return maxRefusedPause
	}
	return maxPause
}

// dial begins an attempt on a connection of its own. Of those that no request has
// asked for, only one may have the user log in.
func (d *dialer) dial(forRequest bool) *attempt {
	conn, unattended := d.owner.newConnection(), d.loginSeen && !forRequest
	d.mu.Lock()
	defer d.mu.Unlock()
	needsList := d.isStateless() && d.asked && !unattended

	d.latest = conn
	d.attempt = d.owner.begin(conn, func(ctx context.Context) connection.Answer {
		if unattended {
			ctx = connection.Unattended(ctx)
		}
		a := d.owner.shakeHands(ctx, conn, d.handshake)
		if !needsList || endingOf(a) != needsLogin {
			return a
		}
		// A probe has nobody log in, and a list does.
		if listed := conn.Ask(ctx, newRequest(mcp.ListTools, d.handshake, nil)); endingOf(listed) == needsLogin {
			return listed
		}
		return d.owner.shakeHands(ctx, conn, d.handshake)
	})
	return d.attempt
}

// watch returns an attempt that has ended, unless the outage is dropped. That is a, or one that has
// replaced it: a request does not wait on a silence longer than any cold start that it would wait out.
func (d *dialer) watch(a *attempt) *attempt {
	longestSilence := max(coldStartWait, d.owner.options.Config.RetryWindow) + 2*serversTime
	for silentSince := a.began; ; {
		select {
		case <-a.done:
			return a
		case <-d.ctx.Done():
			return a
		case <-time.After(time.Until(silentSince.Add(max(attemptTime, longestSilence)))):
			a.cancel(errSilent)
			<-a.done
		case <-d.wake:
			if d.owner.options.Login.AwaitsUser() {
				silentSince = time.Now()
			}
			if time.Since(silentSince) >= longestSilence {
				d.owner.work.Go(a.abandon)
				a = d.dial(true)
				silentSince = a.began
			}
		}
	}
}

// rest waits for pause. It reports whether a request has cut that short, which none does before earliest.
func (d *dialer) rest(pause time.Duration, earliest time.Time) (forRequest bool) {
	over := time.After(pause)
	for {
		select {
		case <-over:
			return false
		case <-d.ctx.Done():
			return false
		case <-d.wake:
			if !time.Now().Before(earliest) {
				return true
			}
		}
	}
}

// judge returns why an answer does not end the outage, if it does not.
func (d *dialer) judge(a connection.Answer) (_ failure, failed bool) {
	login, result := d.owner.options.Login, gjson.ParseBytes(a.Response.ResultObject())
	f := failure{cause: a.Response.Err().Message, status: a.Reply.Status()}
	switch end := endingOf(a); {
	case end == accepted:
		return d.judgeVersion(result)
	case end == needsLogin && a.Reply.MayHaveAskedUser():
		d.loginSeen = true
		f.refused = !login.AwaitsUser()
	case end == needsLogin:
		// The login may yet be given, by the first request that is allowed to ask for it.
		f.refused = !login.AwaitsUser() && (d.loginSeen || !login.CanAskUser())
	case end == refused && d.isUnprobed():
		return failure{}, false // the server is there, which is all that our own probe was to show
	case end == refused && !d.isStateless() && refusesInitialize(a):
		f.cause = "the server does not speak the protocol version that the host was told: " + restartAdvice + ". It said: " + f.cause
		f.refused = true
	case end == unclear:
		f.refused = d.basis.exists() && !d.basis.standsInFor(f.status)
	case end == refused:
		f.refused = !login.AwaitsUser()
	}
	return f, true
}

func (d *dialer) judgeVersion(result gjson.Result) (_ failure, failed bool) {
	told := gjson.GetBytes(d.result, "protocolVersion").Str
	agrees := result.Get("protocolVersion").Str == told
	if d.isStateless() {
		told, agrees = d.version, supports([]byte(result.Raw), d.version)
	}
	speaks := cmp.Or(result.Get("protocolVersion").Str, result.Get("supportedVersions.0").Str)
	cause := fmt.Sprintf("the server speaks protocol version %.20s, and the host was told %s: %s", speaks, told, restartAdvice)
	return failure{cause: cause, refused: true}, !agrees
}
