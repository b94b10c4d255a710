package fault

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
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

// ErrSessionEnded is how such a base says that it has sent nothing, because it knows the
// request's session to be lost. The session is recovered, as after a server's refusal.
var ErrSessionEnded = errors.New("the session has ended")

// fromNetHTTP matches the errors for which net/http exports no type.
var fromNetHTTP = regexp.MustCompile(`net/http: |http2: |http: server closed|stream error: |connection error: `)

// JudgeError says what an error from the base transport proves. If the context or
// the exchange's clock has ended the attempt, ended is why.
func JudgeError(err error, ended *Failure, trace Trace) *Failure {
	f := &Failure{Cause: CauseNetwork, Err: err}
	f.Reason, f.Retry = describeNetworkError(err)
	var unsent *NotSentError
	switch {
	case ended != nil:
		*f = *ended
	case errors.Is(err, ErrSessionEnded):
		// A client that must see the loss knows it by this status.
		f = &Failure{Cause: CauseLost, Suspicion: KnownRefusal, Reason: ErrSessionEnded.Error(), Status: http.StatusNotFound}
	case errors.As(err, &unsent):
		f.Cause, f.Reason, f.Retry = CauseLocal, unsent.Error(), Final
	case errors.Is(err, netguard.ErrPrivateAddress):
		f = Aborted(err)
	case wasTurnedAway(err, trace):
		f.Reason, f.Retry = "the connection was shutting down", Immediate
	case f.Reason != "":
	case trace.Dialed && (!trace.Heard || fromNetHTTP.MatchString(err.Error())):
		f.Reason = "the connection failed"
	default:
		f = Aborted(err)
	}
	f.proveByConnection(err, trace)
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
