package relay

import (
	"bytes"
	"cmp"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/patience"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/upstream"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
	"github.com/resilientmcp/resilientmcp/internal/redact"
	"github.com/resilientmcp/resilientmcp/internal/retry"
	"github.com/resilientmcp/resilientmcp/internal/sse"
)

// This file finds the reason that a server or a proxy gives for a refusal.

const maxReasonSize = 300

// reasonFields are where APIs, gateways and RFC 9457 put a reason, the most telling first.
var reasonFields = []string{"error_description", "error.message", "message", "Message", "detail", "errors.0.message", "error", "title"}

var challengeReasons = []*regexp.Regexp{
	regexp.MustCompile(`(?i)\berror_description\s*=\s*"((?:[^"\\]|\\.)+)"`),
	regexp.MustCompile(`(?i)\berror\s*=\s*"?([\w.-]+)`),
}

// Reason returns the reason in a refusal's JSON body, or else in its challenge, or
// "". It never quotes a page. body may be cut short. The result is not redacted.
func Reason(header http.Header, body []byte) string {
	body = bytes.TrimLeft(body, sse.BOM+" \t\r\n")
	if bytes.HasPrefix(body, []byte("{")) {
		for _, field := range reasonFields {
			// A string that is cut short may end in part of a secret.
			value := gjson.GetBytes(body, field)
			if value.Str != "" && json.Valid([]byte(value.Raw)) {
				return value.Str
			}
		}
	}
	challenge := strings.Join(header.Values("WWW-Authenticate"), ", ")
	for _, pattern := range challengeReasons {
		if match := pattern.FindStringSubmatch(challenge); match != nil {
			return match[1]
		}
	}
	return ""
}

// explanation returns a sentence on the cause of a failure that the library's words leave out, or "".
func (r *Reply) explanation() string {
	cause := cmp.Or(r.outcome().Err, r.err)
	var refusal *resilientmcp.HTTPError
	switch {
	case errors.Is(cause, upstream.ErrProxyLogin), r.Status() == http.StatusProxyAuthRequired:
		return upstream.ProxyLoginAdvice
	case !errors.As(cause, &refusal), refusal.StatusCode/100 != 4, refusal.StatusCode == http.StatusUnauthorized:
		return ""
	}
	var header http.Header
	if r.Response != nil {
		header = r.Response.Header
	}
	reason := r.secrets().Redact(redact.URLs(Reason(header, refusal.BodyPrefix())))
	if reason == "" {
		return ""
	}
	return fmt.Sprintf("The server's reason: %.*q.", maxReasonSize, strings.Join(strings.Fields(reason), " "))
}

// advice returns a clause that names the flag which may mend a failure, or "".
func (r *Reply) advice() string {
	cause := cmp.Or(r.outcome().Err, r.err)
	isBoundedWrite := r.request.Payload.HasWriteRequest() && !retry.Until(r.ctx).IsZero()
	switch {
	case errors.As(cause, new(x509.UnknownAuthorityError)):
		return "pass a private CA with --ca-file"
	case isBoundedWrite && r.outcome().SafeToRetry():
		return patience.Advice
	}
	return ""
}

// Explain adds to an error what the command knows of its cause, and redacts its message.
func (r *Reply) Explain(e wire.Error) wire.Error {
	e.Message = r.secrets().Redact(e.Message)
	advice, sent := r.advice(), r.request.Payload
	if advice != "" && sent.MayWrite() {
		r.client.Logger.Warn("resilientmcp: a flag may help", "method", sent.Method(), "advice", advice)
	}
	e = sent.Advise(e, advice)
	if e.Code != resilientmcp.CodeTransportFailure {
		return e
	}
	return e.WithSentence(r.explanation())
}
