package resilientmcp

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"
)

// A cause is the class of a failure. It decides between resending, recovering
// and giving up, and what the client sees in the end.
type cause uint8

const (
	causeAborted cause = iota // the context ended, or the base refused: err goes back as it is
	causeNetwork
	causeStatus  // an error status that the client should not see
	causeVerdict // an error status that the client acts on
	causeLost    // the server does not know the session
	causeReply   // a 2xx without the response
	causeLocal   // the transport did not send the request
)

// A failure is an attempt that went wrong.
type failure struct {
	cause  cause
	reason string // what happened, as a clause that holds no secret
	err    error  // from the context or the base transport
	flaw   error  // for causeReply, what the server sent

	status     int
	header     http.Header
	body       []byte
	rpc        *rpcError // the server's own, if body is one
	rpcID      string
	retryAfter time.Duration

	notRun      bool // there is proof
	unconnected bool // it cost the server nothing
	final       bool // a resend would fare no better
	transient   bool // whatever the retry policy says of its status
	cut         bool // an event stream ended
	moot        bool // the message is no longer needed, so nothing is lost
	doubtful    bool // it reads like a lost session, but may be a tool's own error

	// These describe the call, and are set by call.stamp.
	method, subject string
	attempts        int
	mayHaveRun      bool
}

func aborted(err error) *failure {
	return &failure{cause: causeAborted, reason: "the base transport or the context ended it", err: err, final: true}
}

// interrupted is the failure of a call whose context ended between attempts.
func interrupted(ctx context.Context) *failure {
	f := aborted(ctx.Err())
	f.notRun = true
	return f
}

func notSent(reason string) *failure {
	return &failure{cause: causeLocal, reason: reason, notRun: true, final: true}
}

// contextError is ctx.Err, but does not lag behind the deadline: http.Client
// ends a request on a timer of its own.
func contextError(ctx context.Context) error {
	if deadline, ok := ctx.Deadline(); ok && ctx.Err() == nil && !time.Now().Before(deadline) {
		return context.DeadlineExceeded
	}
	return ctx.Err()
}

// judgeError judges an error from the base transport.
func judgeError(x *exchange, p *progress, err error) *failure {
	var f *failure
	reason, permanent := describeNetworkError(err)
	switch {
	case contextError(x.ctx) != nil:
		f = aborted(contextError(x.ctx))
	case x.expiredWith(errAttemptTimeout):
		f = &failure{cause: causeNetwork, reason: errAttemptTimeout.Error(), err: errAttemptTimeout}
	case x.expiredWith(errNoReplay):
		return silentStream()
	case errors.Is(err, errPrivateAddress):
		f = aborted(err)
	case reason != "":
		f = &failure{cause: causeNetwork, reason: reason, err: err, final: permanent}
	case p.dialing.Load() && (!p.heard.Load() || fromNetHTTP.MatchString(err.Error())):
		f = &failure{cause: causeNetwork, reason: "the connection failed", err: err}
	default:
		f = aborted(err)
	}
	// net/http may use several connections for one request, and a custom base may
	// fire no hook. So only these are proof.
	f.unconnected = p.dialing.Load() && !p.connected.Load() || refusedByHTTP2(err)
	f.notRun = f.unconnected
	return f
}

// fromNetHTTP matches the errors for which net/http exports no type.
var fromNetHTTP = regexp.MustCompile(`net/http: |http2: |stream error: |connection error: `)

// describeNetworkError names a network failure, or returns "". It uses words of
// its own, for an error's text may quote a URL or the start of a response.
func describeNetworkError(err error) (reason string, permanent bool) {
	var (
		cert    *tls.CertificateVerificationError
		record  tls.RecordHeaderError
		dns     *net.DNSError
		op      *net.OpError
		timeout interface{ Timeout() bool }
	)
	switch {
	case errors.As(err, &cert):
		return fmt.Sprintf("the server's certificate was refused (%v)", cert.Err), true
	case errors.As(err, &record):
		return "the server does not speak TLS", true
	case errors.As(err, &dns):
		return "the host name could not be resolved", false
	case errors.Is(err, syscall.ECONNREFUSED):
		return "the connection was refused", false
	case errors.Is(err, syscall.ECONNRESET):
		return "the connection was reset", false
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return "the connection was closed", false
	case errors.As(err, &timeout) && timeout.Timeout():
		return "the connection timed out", false
	case errors.As(err, &op) && op.Op == "remote error":
		return fmt.Sprintf("the server refused the TLS connection (%v)", op.Err), strings.Contains(op.Err.Error(), "certificate")
	case op != nil:
		return "the connection failed", false
	}
	return "", false
}

// judgeStatus judges a response that is neither a 2xx nor a redirect for the client.
func (c *call) judgeStatus(resp *http.Response, body []byte) *failure {
	status := resp.StatusCode
	f := &failure{
		cause: causeStatus, reason: "the server answered " + statusText(status),
		status: status, header: resp.Header, body: body, retryAfter: retryAfter(resp.Header),
		notRun: status == http.StatusTooManyRequests,
	}
	f.rpc, f.rpcID = findRPCError(body)
	outage := status >= 500 || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout
	switch {
	case isChallenge(status, resp.Header):
		f.cause, f.notRun = causeVerdict, true
	case c.isLegacyVerdict(f):
		f.cause = causeVerdict
	case outage:
	case c.kind == kindHandshake || c.kind == kindOAuth:
		f.cause = causeVerdict
	case c.hasSessionID() && (c.session != nil || !c.endpoint.speaks(protocolElsewhere)):
		ownID := slices.ContainsFunc(c.wants, func(w want) bool { return sameID(w.wire, f.rpcID) })
		if lost := isSessionLoss(f, ownID); lost && ownID && !c.own {
			f.doubtful = true
		} else if lost {
			f.markLost()
		}
	case c.endpoint.speaks(protocolStreamable) || c.own || c.sessionID != "":
		// A proxy says so during a redeploy.
		f.transient = status == http.StatusNotFound && f.rpc == nil
	case status == http.StatusBadRequest || status == http.StatusNotFound || status == http.StatusMethodNotAllowed:
		f.cause = causeVerdict // clients tell a server's era by these
	}
	f.final = f.cause == causeVerdict
	return f
}

func statusText(status int) string {
	return strings.TrimSpace(fmt.Sprintf("HTTP %d %s", status, http.StatusText(status)))
}

// findRPCError returns the first JSON-RPC error in a body, and its id as it came.
func findRPCError(body []byte) (_ *rpcError, id string) {
	msgs, _, err := parseMessages(body, nil)
	if err != nil {
		return nil, ""
	}
	for _, m := range msgs {
		if m.isRPC && m.err.exists() {
			return parseRPCError(m.err.in(body)), string(m.idAt.in(body))
		}
	}
	return nil, ""
}

// isLegacyVerdict reports whether a 5xx says that the server has no probe, as
// servers built on the Java SDK do.
func (c *call) isLegacyVerdict(f *failure) bool {
	return c.method() == methodDiscover &&
		(f.status == http.StatusInternalServerError || f.status == http.StatusNotImplemented) &&
		(f.rpc != nil && f.rpc.Code == codeMethodNotFound ||
			bytes.Contains(f.body, []byte(methodDiscover)) || bytes.Contains(f.body, []byte(`server\/discover`)))
}

// sessionUnknown matches how servers say it. "Not initialized" is from
// TypeScript servers that hold a single session.
var sessionUnknown = regexp.MustCompile(`(?i)\b(no valid|no such|invalid|unknown|expired|terminated|not find) (mcp[- ])?session(id)?\b` +
	`|\bsession([- ]?id)?:?( \S+)?( is| was| has| has been)? (not found|not valid|invalid|unknown|expired|terminated|gone|does not exist)` +
	`|server not initialized`)

func (f *failure) markLost() {
	f.cause, f.notRun = causeLost, true
	f.reason = "the server does not know the session (" + statusText(f.status) + ")"
}

// isSessionLoss reports whether f says so. ownID is whether its JSON-RPC error
// answers the request.
func isSessionLoss(f *failure, ownID bool) bool {
	if f.status != http.StatusNotFound && f.status != http.StatusBadRequest {
		return false
	}
	if f.rpc == nil {
		return f.status == http.StatusNotFound || sessionUnknown.Match(f.body)
	}
	if !ownID {
		return f.status == http.StatusNotFound || sessionUnknown.MatchString(f.rpc.Message)
	}
	// The server read the request. With these codes, any session that it
	// mentions is one in the request's arguments.
	return !slices.Contains([]int64{codeMethodNotFound, codeInvalidParams, codeResourceNotFound}, f.rpc.Code) &&
		sessionUnknown.MatchString(f.rpc.Message)
}
