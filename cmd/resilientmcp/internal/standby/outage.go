package standby

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/connection"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
)

// An outage lasts from the host's first answer in the server's place until the server
// has accepted the host's handshake.
type outage struct {
	owner     *Conn
	handshake wire.Message // the host's, or a probe in its name
	version   string       // that the host asked for
	basis     stored       // of result. It does not exist if the result is of our own making.
	result    []byte       // of the handshake, as the host was told it

	ctx  context.Context // done once the outage is over, or dropped
	stop context.CancelFunc
	wake chan struct{} // asks for an attempt to connect

	listed atomic.Bool // the host has asked for the tools

	mu       sync.Mutex
	attempt  *attempt         // that is under way, or nil
	latest   *connection.Conn // of the latest attempt
	failure  failure          // of the last attempt that has ended
	accepted bool             // the server has accepted the handshake, and the lists are being fetched

	asked        bool            // the host has sent more than its handshake
	firstListDue time.Time       // when its first list of tools waits for the live list no more
	told         map[list][]byte // the results that the host got
	fresh        map[list][]byte // the server's own, once it is there
	changed      []string        // the capabilities whose lists differ, once the outage is over
}

// A failure is why the server has not accepted the handshake.
type failure struct {
	count   int // of the failures so far
	cause   string
	status  int
	refused bool // the server is there or is gone for good, so the stored answers no longer stand for it
}

func newOutage(owner *Conn, handshake wire.Message, basis stored) *outage {
	o := &outage{
		owner: owner, handshake: handshake, version: owner.versionOf(handshake), basis: basis, result: promiseChanges(basis.Result),
		wake: make(chan struct{}, 1), latest: owner.connection(), failure: failure{cause: errSilent.Error()},
		firstListDue: time.Now().Add(slowListWait), told: map[list][]byte{}, fresh: map[list][]byte{},
	}
	o.ctx, o.stop = context.WithCancel(owner.ctx)
	return o
}

func (o *outage) isStateless() bool { return o.handshake.Method == mcp.Discover }

// isUnprobed reports whether a stateless host has got by without any answer to a probe.
func (o *outage) isUnprobed() bool { return o.isStateless() && !supports(o.result, o.version) }

// asker returns the connection that a question of the server's came by.
func (o *outage) asker() *connection.Conn {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.latest
}

// A standing is how far the connecting has got.
type standing struct {
	failure
	begun    int  // counts the attempts, with any that is under way
	failing  bool // an attempt has failed, or the library has had to resend one twice
	underWay bool // a handshake is under way and has not failed, or has been accepted
}

func (o *outage) standing() standing {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.accepted {
		return standing{underWay: true}
	}
	s := standing{failure: o.failure, begun: o.failure.count, failing: o.failure.count > 0}
	if o.attempt == nil {
		return s
	}
	s.begun++
	resent := o.attempt.faults.latest()
	s.failing, s.underWay = s.failing || resent.count >= 2, resent.count == 0
	if resent.count > 0 && !s.refused {
		s.cause, s.status = resent.cause, resent.status
	}
	return s
}

func (o *outage) noteFailure(f failure) {
	o.mu.Lock()
	f.count = o.failure.count + 1
	isNews := f.refused && f.cause != o.failure.cause
	o.failure, o.attempt = f, nil
	o.mu.Unlock()
	if isNews {
		o.owner.options.Client.Logger.Warn("resilientmcp: not connected", "error", f.cause)
	}
}

// noteRequest lets a stateless host's first request have the user log in, as its probe may not.
func (o *outage) noteRequest(request wire.Message) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.asked || request.IsHandshake() {
		return
	}
	o.asked = true
	if o.isStateless() && o.failure.status == http.StatusUnauthorized {
		o.hurry()
	}
}

// isFirstList reports whether request is the host's first for the tools.
func (o *outage) isFirstList(request wire.Message) bool {
	return request.Method == mcp.ListTools && !o.listed.Swap(true)
}

func (o *outage) hurry() {
	select {
	case o.wake <- struct{}{}:
	default:
	}
}

// changes returns the capabilities whose lists the host must ask for again.
func (o *outage) changes() []string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.changed
}
