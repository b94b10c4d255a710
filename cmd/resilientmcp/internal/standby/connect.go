package standby

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/answers"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/connection"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
)

// This file has the goroutine that ends an outage.

const (
	// The pause after a failed attempt grows from firstPause. The library resends within each attempt.
	firstPause      = time.Second
	maxPause        = 15 * time.Second
	maxRefusedPause = time.Minute

	// minGap spaces the attempts that requests ask for.
	minGap = 500 * time.Millisecond

	// An attempt without an answer may have a slow server or a dead connection. So it goes
	// on for attemptTime, and another joins it: after hurriedSilence if a request waits.
	attemptTime    = 90 * time.Second
	silence        = 30 * time.Second
	hurriedSilence = 3 * time.Second
	maxAttempts    = 6

	// refreshTime is how long the lists may take. One that takes longer counts as changed.
	refreshTime = 3 * time.Second
)

// restartAdvice is for a host that was told of an era or a version which the server lacks.
const restartAdvice = "restart this server in the host"

var errAttemptTime = fmt.Errorf("no answer came within %v", attemptTime)

// A dialer is the state of connect.
type dialer struct {
	*outage
	attempts context.Context // ends those that are under way
	ended    chan *attempt

	running   int
	lastStart time.Time
	pause     time.Duration
	next      *time.Timer
	loginSeen bool // an attempt that could have the user log in has ended in a 401
}

// connect sends the host's handshake until the server accepts it. first is an attempt
// that has been made already, or nil.
func (o *outage) connect(first *attempt) {
	defer o.stop()
	attempts, stopAttempts := context.WithCancel(o.ctx)
	defer stopAttempts()
	d := &dialer{outage: o, attempts: attempts, ended: make(chan *attempt), pause: firstPause, next: time.NewTimer(silence)}
	defer d.next.Stop()
	if first == nil {
		d.start(false)
	} else {
		d.watch(first, serversTime)
	}

	winner := d.run()
	stopAttempts()
	if winner != nil && !o.finish(winner) {
		winner.conn.Close()
	}
}

// run returns the attempt that the server has accepted, or nil if the outage is dropped.
func (d *dialer) run() *attempt {
	for {
		select {
		case <-d.ctx.Done():
			return nil
		case <-d.next.C:
			d.start(false)
		case <-d.wake:
			since := time.Since(d.lastStart)
			if d.running == 0 && since >= minGap || since >= hurriedSilence {
				d.start(true)
			}
		case a := <-d.ended:
			d.running--
			f, failed := d.judge(a.answer)
			if !failed {
				return a
			}
			d.owner.work.Go(a.conn.Close)
			d.noteFailure(f)
		}
	}
}

// start begins an attempt on a connection of its own. Of those that no request has
// asked for, only one may have the user log in.
func (d *dialer) start(forRequest bool) {
	d.next.Reset(silence)
	if d.running >= maxAttempts || d.running > 0 && d.owner.options.Login.AwaitsUser() {
		return
	}
	conn, unattended := d.owner.newConnection(), d.loginSeen && !forRequest
	d.mu.Lock()
	d.latest = conn
	needsList := d.isStateless() && d.asked && !unattended
	d.mu.Unlock()

	d.watch(d.owner.begin(conn, func(ctx context.Context) connection.Answer {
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
	}), 0)
}

// watch hands a, which has that age, to run when it ends, or closes it if it is no longer wanted.
func (d *dialer) watch(a *attempt, age time.Duration) {
	d.running++
	d.lastStart = time.Now().Add(-age)
	d.owner.work.Go(func() {
		limit := time.AfterFunc(attemptTime, func() { a.cancel(errAttemptTime) })
		stop := context.AfterFunc(d.attempts, func() { a.cancel(nil) })
		<-a.done
		limit.Stop()
		stop()
		select {
		case d.ended <- a:
		case <-d.attempts.Done():
			a.conn.Close()
		}
	})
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

func (d *dialer) noteFailure(f failure) {
	d.mu.Lock()
	f.count = d.failure.count + 1
	isNews := f.refused && f.cause != d.failure.cause
	d.failure = f
	d.mu.Unlock()
	if isNews {
		d.owner.options.Client.Logger.Warn("resilientmcp: not connected", "error", f.cause)
	}

	if d.owner.options.Login.AwaitsUser() {
		d.pause = firstPause
	}
	if d.running == 0 {
		d.next.Reset(d.pause)
	}
	limit := maxPause
	if f.refused {
		limit = maxRefusedPause
	}
	d.pause = min(2*d.pause, limit)
}

// finish completes the handshake, hands the connection over, and tells the host which
// lists differ. It reports false if the outage has been dropped meanwhile.
func (o *outage) finish(a *attempt) bool {
	o.mu.Lock()
	o.latest = a.conn
	o.mu.Unlock()
	if !o.isStateless() {
		ctx, cancel := context.WithTimeout(o.ctx, silence)
		_ = a.conn.Send(ctx, newNotification(mcp.Initialized, "")) // the library has logged a failure
		cancel()
	}
	fresh, lacking := o.refresh(a)
	if !o.owner.goLive(o, a.conn, lacking) {
		return false
	}
	o.owner.options.Client.Logger.Info("resilientmcp: connected")

	o.mu.Lock()
	for i, l := range lists {
		told, now := o.told[l], fresh[i]
		if told == nil {
			told = now.before
		}
		if told != nil && (now.after == nil || !l.hasSameItems(told, now.after)) {
			o.changed = append(o.changed, l.capability)
		}
	}
	o.changed = slices.Compact(o.changed)
	o.stop() // under the lock, so that no list is told from now on
	o.mu.Unlock()

	if !o.isStateless() {
		for _, capability := range o.changes() {
			o.owner.toHost(newNotification(mcp.ListChanged(capability), ""))
		}
	}
	return true
}

// A refreshed is a list as it stood for the server, and as it is. Either may be nil.
type refreshed struct{ before, after []byte }

// refresh asks for each list that has stood for the server's, and stores it. fresh is in
// the order of lists. lacking has the methods of those that the host was promised, and the
// server does not declare.
func (o *outage) refresh(a *attempt) (fresh []refreshed, lacking map[string]bool) {
	ctx, cancel := context.WithTimeout(connection.Unattended(o.ctx), refreshTime)
	defer cancel()
	fresh = make([]refreshed, len(lists))
	lacking = map[string]bool{}
	var fetches sync.WaitGroup
	for i, l := range lists {
		r := &fresh[i]
		o.mu.Lock()
		r.before = o.told[l]
		o.mu.Unlock()
		switch {
		case o.madeUp:
			r.before = l.empty(false)
		case r.before == nil:
			r.before = o.owner.memory.list(l, o.version)
		}
		switch {
		case declares(o.result, l.capability) && !declares(a.answer.Response.ResultObject(), l.capability):
			lacking[l.method], r.after = true, l.empty(o.isStateless())
		case r.before != nil:
			fetches.Go(func() {
				r.after, _ = l.fetch(ctx, a.conn, o.handshake) // one that fails counts as changed
				if r.after != nil {
					o.owner.memory.save(answers.Key{Method: l.method, Version: o.version}, answers.Answer{Result: r.after})
				}
			})
		}
	}
	fetches.Wait()

	return fresh, lacking
}
