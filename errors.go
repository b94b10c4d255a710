package resilientmcp

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"strings"
	"time"
)

// CodeTransportFailure is the code of the JSON-RPC error that a request gets
// when it fails for good. It lies outside the range that JSON-RPC reserves.
//
// The error's message is one sentence that says what happened. Its data has:
//
//	httpStatus         the last attempt's status, if it got one
//	attempts           how many times the request was sent
//	retryAfterSeconds  the server's Retry-After, or 0
//	mayHaveRun         false only on proof that the request did not run
//	serverError        the JSON-RPC error that came with a 5xx, if one did
const CodeTransportFailure = -31000

const (
	bodyPrefixSize   = 1 << 10
	maxQuotedMessage = 500 // runes of a server's error message that go into ours
	minSecretSize    = 8   // shorter strings occur in any text
)

// An HTTPError reports an error status, or a 2xx whose reply was unusable.
// [Transport.RoundTrip] returns one for a handshake or an OAuth request that
// fails for good, and [Outcome] and [Event] hold one for any request.
//
// However it is printed or logged, it shows nothing of the URL or the response.
type HTTPError struct {
	StatusCode int
	Method     string        // the MCP method; empty for OAuth
	Attempts   int           // how many times the request was sent
	RetryAfter time.Duration // the server's Retry-After, or zero

	text   string
	hidden func() ([]byte, error) // fmt and encoders cannot see into a func
}

// Error says what failed, after how many attempts, and with which status.
func (e *HTTPError) Error() string {
	return cmp.Or(e.text, "resilientmcp: the server answered "+statusText(e.StatusCode))
}

// BodyPrefix returns up to 1 KiB from the start of the body that the transport
// dropped. It is for debugging, and may hold secrets.
func (e *HTTPError) BodyPrefix() []byte {
	if e.hidden == nil {
		return nil
	}
	body, _ := e.hidden()
	return bytes.Clone(body)
}

// Unwrap returns the error that cut the reply short, if one did.
func (e *HTTPError) Unwrap() error {
	if e.hidden == nil {
		return nil
	}
	_, err := e.hidden()
	return err
}

// A transportError reports a failure that has no status. It wraps the cause, but
// does not print it.
type transportError struct {
	text  string
	cause func() error
}

func (e *transportError) Error() string { return e.text }
func (e *transportError) Unwrap() error { return e.cause() }

// Timeout is what url.Error asks its cause.
func (e *transportError) Timeout() bool {
	var cause interface{ Timeout() bool }
	return errors.As(e.cause(), &cause) && cause.Timeout()
}

var errAttemptTimeout error = attemptTimeoutError{}

type attemptTimeoutError struct{}

func (attemptTimeoutError) Error() string {
	return "the server did not answer within the attempt timeout"
}
func (attemptTimeoutError) Timeout() bool { return true }

// stamp adds f to what is known of the call, and the call's facts to f.
func (c *call) stamp(f *failure) *failure {
	c.mayHaveRun = c.mayHaveRun || !f.notRun
	f.method, f.subject, f.attempts, f.mayHaveRun = c.method(), c.subject(), c.attempts, c.mayHaveRun
	return f
}

// summary is the start of every error's sentence.
func (f *failure) summary() string {
	text := f.subject + " failed"
	if f.attempts > 1 {
		text += fmt.Sprintf(" after %d attempts", f.attempts)
	}
	text += ": " + f.reason
	if f.retryAfter > 0 {
		text += fmt.Sprintf(", and asked to retry after %d s", f.retryAfterSeconds())
	}
	return text
}

func (f *failure) retryAfterSeconds() int64 { return int64(math.Ceil(f.retryAfter.Seconds())) }

// asError returns f as a Go error.
func (f *failure) asError() error {
	if f.cause == causeAborted {
		return f.err
	}
	text, cause := "resilientmcp: "+f.summary(), f.err
	if f.status == 0 {
		return &transportError{text, func() error { return cause }}
	}
	body := bodyPrefix(f.body)
	return &HTTPError{
		StatusCode: f.status, Method: f.method, Attempts: f.attempts, RetryAfter: f.retryAfter,
		text: text, hidden: func() ([]byte, error) { return body, cause },
	}
}

func bodyPrefix(body []byte) []byte { return bytes.Clone(body[:min(len(body), bodyPrefixSize)]) }

type failureData struct {
	HTTPStatus        int       `json:"httpStatus,omitempty"`
	Attempts          int       `json:"attempts"`
	RetryAfterSeconds int64     `json:"retryAfterSeconds"`
	MayHaveRun        bool      `json:"mayHaveRun"`
	ServerError       *rpcError `json:"serverError,omitempty"`
}

// asRPCError returns f as the error member of a response. A server's own error
// stands if it came with a 4xx. With a 5xx it is wrapped, so that mayHaveRun
// survives and no framework resends the call because of its code.
func (c *call) asRPCError(f *failure) []byte {
	own := c.redactRPCError(f.rpc)
	if own != nil && (f.status < 500 || f.cause == causeVerdict) {
		return encode(own)
	}
	// mcp-go keeps only the message, and a model may read it.
	text := f.summary()
	if own != nil && f.method != methodDiscover && f.method != methodInitialize {
		text += fmt.Sprintf(" (%.*s)", maxQuotedMessage, strings.Join(strings.Fields(own.Message), " "))
	} else {
		own = nil
	}
	if f.mayHaveRun {
		text += "; it may have run."
	} else {
		text += "; it did not run."
	}
	data := failureData{f.status, f.attempts, f.retryAfterSeconds(), f.mayHaveRun, own}
	return encode(&rpcError{Code: CodeTransportFailure, Message: text, Data: encode(data)})
}

// redactRPCError returns e without the secrets of the request, which servers
// like to quote.
func (c *call) redactRPCError(e *rpcError) *rpcError {
	if e == nil {
		return nil
	}
	secrets := c.secrets()
	clean := rpcError{Code: e.Code, Message: redact(e.Message, secrets)}
	if data := redact(string(e.Data), secrets); json.Valid([]byte(data)) {
		clean.Data = json.RawMessage(data)
	}
	return &clean
}

func redact(text string, secrets []string) string {
	for _, secret := range secrets {
		if len(secret) >= minSecretSize {
			text = strings.ReplaceAll(text, secret, "[redacted]")
		}
	}
	return text
}

func (c *call) secrets() []string {
	secrets := appendSecrets([]string{c.sessionID}, c.req)
	if c.gen != nil {
		secrets = append(secrets, c.gen.id)
	}
	for _, name := range oauthSecrets {
		secrets = append(secrets, c.form[name]...)
	}
	if c.sent != nil && c.sent.URL != nil {
		secrets = appendSecrets(secrets, c.sent)
	}
	return secrets
}

func appendSecrets(secrets []string, req *http.Request) []string {
	password, _ := req.URL.User.Password()
	_, basic, _ := req.BasicAuth()
	secrets = append(secrets, req.URL.RawQuery, req.URL.User.String(), password, basic)
	for _, values := range req.URL.Query() {
		secrets = append(secrets, values...)
	}
	for name, values := range req.Header {
		if isCredential(name) {
			for _, value := range values {
				secrets = append(secrets, strings.FieldsFunc(value, func(r rune) bool { return r == ' ' || r == ';' || r == '=' })...)
			}
		}
	}
	return secrets
}
