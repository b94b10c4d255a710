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

// Summary is the start of every error's sentence.
func (f *Failure) Summary() string {
	text := f.call.Subject + " failed"
	if f.call.Attempts > 1 {
		text += fmt.Sprintf(" after %d attempts", f.call.Attempts)
	}
	text += ": " + f.reason
	if f.retryAfter > 0 {
		text += fmt.Sprintf(", and asked to retry after %d s", f.RetryAfterSeconds())
	}
	return text
}

// Data is the data member of an error with [Code].
type Data struct {
	Method            string         `json:"method,omitempty"`
	HTTPStatus        int            `json:"httpStatus,omitempty"`
	Attempts          int            `json:"attempts"`
	RetryAfterSeconds int64          `json:"retryAfterSeconds"`
	MayHaveRun        bool           `json:"mayHaveRun"`
	StateLost         bool           `json:"stateLost,omitempty"`
	ServerError       *jsonrpc.Error `json:"serverError,omitempty"`
}

// ErrorMember returns f as the error member of a response. A server's own error
// stands if it came with a 4xx. With a 5xx it is wrapped, so that mayHaveRun
// survives and no framework resends the call because of its code.
func (f *Failure) ErrorMember(secrets redact.Secrets) []byte {
	own := secrets.RedactError(f.rpc)
	if own != nil && !f.outranksRPC && (f.status < 500 || f.cause == CauseActionable) {
		return jsonrpc.Encode(own)
	}
	if f.call.Method == mcp.Discover || f.call.Method == mcp.Initialize {
		own = nil
	}

	// mcp-go keeps only the message, and a model may read it.
	text := f.Summary()
	if own != nil {
		text += fmt.Sprintf(" (%.*s)", maxQuotedMessage, strings.Join(strings.Fields(own.Message), " "))
	}
	switch {
	case f.call.IsRead:
		// Frameworks list tools after a call, and pass this message off as the call's.
		text += "."
	case f.call.MayHaveRun:
		text += "; it may have run."
	default:
		text += "; it did not run."
	}
	data := Data{
		Method: f.call.Method, HTTPStatus: f.status, Attempts: f.call.Attempts, RetryAfterSeconds: f.RetryAfterSeconds(),
		MayHaveRun: f.call.MayHaveRun, StateLost: errors.Is(f.err, ErrStateLost), ServerError: own,
	}
	return jsonrpc.Encode(jsonrpc.Error{Code: Code, Message: text, Data: jsonrpc.Encode(data)})
}

// RetryAfterSeconds rounds RetryAfter up.
func (f *Failure) RetryAfterSeconds() int64 { return int64(math.Ceil(f.retryAfter.Seconds())) }
