package relay

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/redact"
)

// maxErrorBody is how much of a failure's body is read. The library's own errors are smaller.
const maxErrorBody = 4 << 20

// A Reply is what became of a Request. It is the one place where a failure
// that the library did not put in band becomes a JSON-RPC error.
type Reply struct {
	// Response is nil if the request ended in a Go error.
	Response *http.Response

	ctx     context.Context
	client  *Client
	request Request
	outcome func() resilientmcp.Outcome
	sent    sentSecrets
	err     error
}

// OK reports whether there is a response with a 2xx status.
func (r *Reply) OK() bool { return r.Response != nil && r.Response.StatusCode/100 == 2 }

// Outcome returns what the library knows of the request.
func (r *Reply) Outcome() resilientmcp.Outcome { return r.outcome() }

// MayHaveAskedUser reports whether the request was one that may have the user log in.
func (r *Reply) MayHaveAskedUser() bool { return r.request.MayAskUser }

// Err returns the Go error that ended the request, if there is no Response.
func (r *Reply) Err() error { return r.err }

// cause returns why the request has failed, or nil.
func (r *Reply) cause() error { return cmp.Or(r.outcome().Err, r.err) }

// Status returns the server's last status, or zero if it gave none. The Response may
// have another, if the library has made it to hold an error.
func (r *Reply) Status() int {
	var httpErr *resilientmcp.HTTPError
	switch cause := r.cause(); {
	case errors.As(cause, &httpErr):
		return httpErr.StatusCode
	case cause == nil:
		return r.Response.StatusCode
	}
	return 0
}

// RetryAfterSeconds returns the server's Retry-After, or zero.
func (r *Reply) RetryAfterSeconds() int64 {
	return int64(math.Ceil(r.outcome().RetryAfter.Seconds()))
}

func (r *Reply) secrets() redact.Secrets {
	return slices.Concat(r.client.secrets(), r.sent.get()).WithValues(r.request.Header.Values(mcp.HeaderSession)...)
}

// Redact makes a Response with an error status fit to pass on. It takes the secrets out of
// its headers and its body, and drops a body that is not JSON. The library redacts no header,
// and only the bodies of what it takes for MCP.
func (r *Reply) Redact() {
	resp := r.Response
	body, _ := io.ReadAll(io.LimitReader(resp.Body, maxErrorBody)) // a cut body is not JSON
	resp.Body.Close()
	if !json.Valid(body) {
		body = nil
	}
	secrets := r.secrets()
	// A client follows the URL in a challenge, and knows the path already.
	pathKeys := redact.PathKeys(r.client.server.URL)
	inHeaders := slices.DeleteFunc(slices.Clone(secrets), func(secret string) bool { return slices.Contains(pathKeys, secret) })
	for name, values := range resp.Header {
		if name == mcp.HeaderSession || name == "Set-Cookie" {
			continue // The client must send these back as they are.
		}
		for i, value := range values {
			values[i] = inHeaders.Redact(value)
		}
	}
	body = secrets.RedactJSON(body)
	resp.Body, resp.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	resp.Header.Set("Content-Length", strconv.Itoa(len(body)))
	resp.Header.Del("Content-Encoding")
}

// Failure returns the error for a request that failed: the server's own if it
// sent one, and else one that names the cause. It reads and closes the body.
func (r *Reply) Failure() wire.Error {
	if r.Response == nil {
		return r.FailureOf(r.err)
	}
	own, found := readError(r.Response.Body)
	advice := r.LoginAdvice()
	if found && advice == "" {
		return r.Explain(own)
	}
	return r.FailureOf(errors.New("the server answered " + fault.StatusText(r.Response.StatusCode))).WithSentence(advice)
}

// FailureOf returns the error for a request that cause has ended.
func (r *Reply) FailureOf(cause error) wire.Error {
	var urlErr *url.Error
	if r.ctx.Err() != nil {
		cause = context.Cause(r.ctx)
	} else if errors.As(cause, &urlErr) {
		cause = urlErr.Err // without the URL
	}
	data := fault.Data{HTTPStatus: r.Status(), Attempts: r.outcome().Attempts, RetryAfterSeconds: r.RetryAfterSeconds(), MayHaveRun: r.mayHaveRun()}
	return r.Explain(r.request.Payload.Failure(redact.URLs(cause.Error()), data))
}

// mayHaveRun is true too of a request that the library did not take for MCP, and so knows nothing of.
func (r *Reply) mayHaveRun() bool {
	outcome := r.outcome()
	return outcome.MayHaveRun || outcome.Attempts == 0 && outcome.Err == nil
}

// readError returns the first JSON-RPC error in body, and closes it.
func readError(body io.ReadCloser) (wire.Error, bool) {
	defer body.Close()
	data, _ := io.ReadAll(io.LimitReader(body, maxErrorBody)) // a cut body is not JSON
	messages, _ := wire.Parse(data)
	if len(messages) == 0 {
		return wire.Error{}, false
	}
	e := messages[0].Err()
	return e, e.Message != ""
}
