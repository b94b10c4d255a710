package fault

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"strings"
	"syscall"

	"github.com/resilientmcp/resilientmcp/internal/netguard"
)

// A Trace is how far net/http got with a request that ended in an error. A base
// that fires no httptrace hook leaves it zero, which proves nothing.
type Trace struct {
	Dialed      bool // Dialed is true if it asked for a connection.
	Unconnected bool // Unconnected is true if it never got one on which the request could have run.
	Heard       bool // A response began to arrive.
	Writes      int  // Writes counts the times that it wrote the request's headers.
}

// ErrReplay is how the transport stops net/http from sending a write a second time.
var ErrReplay = errors.New("resilientmcp: refused to let net/http send the request again")

// A NotSentError is how a base transport of this project says that it has sent nothing,
// as when it could get no token. Its text reaches the client, and must hold no secret.
type NotSentError struct{ Err error }

func (e *NotSentError) Error() string { return e.Err.Error() }
func (e *NotSentError) Unwrap() error { return e.Err }

// net/http exports no type for these errors. Should a text change, such a request
// fails as one that may have run.
var (
	fromNetHTTP = regexp.MustCompile(`net/http: |http2: |http: server closed|stream error: |connection error: `)

	// turnedAway matches what an HTTP/2 connection that is winding down says of a
	// request that it did not take. REFUSED_STREAM is not among them: HAProxy sends
	// that after it has forwarded the request.
	turnedAway = regexp.MustCompile(`graceful shutdown GOAWAY|cannot rewind body after connection loss` +
		`|http2: client conn (not usable|could not be established)`)
)

// JudgeError says what an error from the base transport proves. If the context or
// the exchange's clock has ended the attempt, ended is why.
func JudgeError(err error, ended *Failure, trace Trace) *Failure {
	f := ended
	reason, retry := describeNetworkError(err)
	var unsent *NotSentError
	switch {
	case errors.As(err, &unsent):
		f = cmp.Or(f, &Failure{Cause: CauseLocal, Reason: unsent.Error(), Err: err, Retry: Final})
		f.NotRun = true
		return f
	case f != nil:
	case errors.Is(err, netguard.ErrPrivateAddress):
		f = Aborted(err)
	case trace.Dialed && trace.Writes <= 1 && turnedAway.MatchString(err.Error()):
		return &Failure{Cause: CauseNetwork, Reason: "the connection was shutting down", Err: err, NotRun: true, Retry: Immediate}
	case reason != "":
		f = &Failure{Cause: CauseNetwork, Reason: reason, Err: err, Retry: retry}
	case trace.Dialed && (!trace.Heard || fromNetHTTP.MatchString(err.Error())):
		f = &Failure{Cause: CauseNetwork, Reason: "the connection failed", Err: err}
	default:
		f = Aborted(err)
	}
	f.NotRun = trace.Unconnected
	return f
}

// describeNetworkError names a network failure, or returns "". It uses words of
// its own, for an error's text may quote a URL or the start of a response.
func describeNetworkError(err error) (string, RetryDecision) {
	var (
		cert    *tls.CertificateVerificationError
		record  tls.RecordHeaderError
		dns     *net.DNSError
		op      *net.OpError
		timeout interface{ Timeout() bool }
	)
	switch {
	case errors.As(err, &cert):
		return fmt.Sprintf("the server's certificate was refused (%v)", cert.Err), Final
	case errors.As(err, &record):
		return "the server does not speak TLS", Final
	case errors.As(err, &dns):
		return "the host name could not be resolved", AskPolicy
	case errors.Is(err, syscall.ECONNREFUSED):
		return "the connection was refused", AskPolicy
	case errors.Is(err, syscall.ECONNRESET):
		return "the connection was reset", AskPolicy
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, ErrReplay):
		return "the connection was closed", AskPolicy
	case errors.As(err, &timeout) && timeout.Timeout():
		return "the connection timed out", AskPolicy
	case errors.As(err, &op) && op.Op == "remote error":
		reason := fmt.Sprintf("the server refused the TLS connection (%v)", op.Err)
		if strings.Contains(op.Err.Error(), "certificate") {
			return reason, Final
		}
		return reason, AskPolicy
	case op != nil:
		return "the connection failed", AskPolicy
	}
	return "", AskPolicy
}
