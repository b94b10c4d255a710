package fault

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/redact"
)

// Code is that of the JSON-RPC error which a request gets when it fails for good.
const Code = -31000

const (
	bodyPrefixSize   = 1 << 10
	maxQuotedMessage = 500 // runes of a server's error message that go into ours
)

// BodyPrefix returns a copy of as much of a body as an error keeps.
func BodyPrefix(body []byte) []byte { return bytes.Clone(body[:min(len(body), bodyPrefixSize)]) }

// Summary says what has failed and why, for the operator.
func (f *Failure) Summary() string {
	if f.advice == "" {
		return f.account()
	}
	return f.account() + " (" + f.advice + ")"
}

// account is the start of every error's sentence.
func (f *Failure) account() string {
	text := f.Call.Subject + " failed"
	if f.Call.Attempts > 1 {
		text += fmt.Sprintf(" after %d attempts", f.Call.Attempts)
	}
	text += ": " + f.Reason
	if f.RetryAfter > 0 {
		text += fmt.Sprintf(", and asked to retry after %d s", f.RetryAfterSeconds())
	}
	return text
}

// message is the sentence for the client. mcp-go keeps nothing else of an error. A model may
// read it and do what it says, so that of a write names no option, and never says to call again
// what may have run.
func (f *Failure) message(serverError *jsonrpc.Error) string {
	quote := ""
	if serverError != nil {
		quote = fmt.Sprintf(" (%.*s)", maxQuotedMessage, strings.Join(strings.Fields(serverError.Message), " "))
	}
	lost := errors.Is(f.Err, ErrStateLost)
	switch {
	case f.Call.IsRead: // Frameworks list tools after a call, and pass this message off as the call's.
		return f.Summary() + quote + "."
	case lost && f.Call.MayHaveRun:
		return f.account() + ", so redo that; it may have run."
	case lost && f.FollowsDoubt:
		return f.account() + "; this call did not run, but check whether the earlier one that failed took effect before you repeat it."
	case lost:
		return f.account() + ", so redo that, and then call again; it did not run."
	case f.Call.MayHaveRun:
		return f.account() + quote + "; it may have run."
	}
	return f.account() + quote + "; it did not run."
}

// Data is the data member of an error with [Code].
type Data struct {
	Method            string         `json:"method,omitempty"`
	HTTPStatus        int            `json:"httpStatus,omitempty"`
	Attempts          int            `json:"attempts"`
	RetryAfterSeconds int64          `json:"retryAfterSeconds"`
	MayHaveRun        bool           `json:"mayHaveRun"`
	StateLost         bool           `json:"stateLost,omitempty"`
	Advice            string         `json:"advice,omitempty"`
	ServerError       *jsonrpc.Error `json:"serverError,omitempty"`
}

// ErrorMember returns f as the error member of a response. A server's own error
// stands if it came with a 4xx. With a 5xx it is wrapped, so that mayHaveRun
// survives and no framework resends the call because of its code.
func (f *Failure) ErrorMember(secrets redact.Secrets) []byte {
	own := secrets.RedactError(f.RPC)
	if own != nil && !f.outranksRPC && (f.Status < 500 || f.Cause == CauseActionable) {
		return jsonrpc.Encode(own)
	}
	if f.Call.Method == mcp.Discover || f.Call.Method == mcp.Initialize {
		own = nil
	}
	data := Data{
		Method: f.Call.Method, HTTPStatus: f.Status, Attempts: f.Call.Attempts, RetryAfterSeconds: f.RetryAfterSeconds(),
		MayHaveRun: f.Call.MayHaveRun, StateLost: errors.Is(f.Err, ErrStateLost), Advice: f.advice, ServerError: own,
	}
	return jsonrpc.Encode(jsonrpc.Error{Code: Code, Message: f.message(own), Data: jsonrpc.Encode(data)})
}

// RetryAfterSeconds rounds RetryAfter up.
func (f *Failure) RetryAfterSeconds() int64 { return int64(math.Ceil(f.RetryAfter.Seconds())) }
