package relay

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/patience"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/upstream"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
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

var (
	versionRefusal     = regexp.MustCompile(`(?i)unsupported (mcp[ -])?protocol[ -]?version|protocol[ -]?version.{0,40} (not supported|unsupported)`)
	certificateRefusal = regexp.MustCompile(`(?i)no required ssl certificate|client certificate (is )?required`)
)

// RefusesVersion reports whether an answer refuses a protocol version, and another that can be pinned may do.
func RefusesVersion(status int, body []byte) bool {
	offered := gjson.GetBytes(body, "error.data.supported").Array()
	canBePinned := func(version gjson.Result) bool { return version.Str < mcp.FirstStatelessVersion }
	return status == http.StatusBadRequest && versionRefusal.Match(body) && (len(offered) == 0 || slices.ContainsFunc(offered, canBePinned))
}

// WantsCertificate reports whether an answer says that a client certificate is missing, as nginx's does.
func WantsCertificate(status int, body []byte) bool {
	return status/100 == 4 && certificateRefusal.Match(body)
}

// refusalBody returns the start of the body that came with an error status, or nil.
func (r *Reply) refusalBody() []byte {
	var refusal *resilientmcp.HTTPError
	if !errors.As(r.cause(), &refusal) {
		return nil
	}
	return refusal.BodyPrefix()
}

// explanation returns a sentence on the cause of a failure that the library's words leave out, or "".
func (r *Reply) explanation() string {
	switch cause, status := r.cause(), r.Status(); {
	case errors.Is(cause, upstream.ErrProxyLogin), status == http.StatusProxyAuthRequired:
		return upstream.ProxyLoginAdvice
	case errors.Is(cause, upstream.ErrClientCertificate), WantsCertificate(status, r.refusalBody()):
		return upstream.ClientCertificateAdvice
	case errors.Is(cause, sse.ErrTooLarge): // which has ended the stream of an HTTP+SSE server
		return fmt.Sprintf("The server sent a message past the size limit of %d bytes.", r.client.MaxMessageSize)
	case status/100 != 4:
		return ""
	}
	var header http.Header
	if r.Response != nil {
		header = r.Response.Header
	}
	reason := r.secrets().Redact(redact.URLs(Reason(header, r.refusalBody())))
	if reason == "" {
		return ""
	}
	return fmt.Sprintf("The server's reason: %.*q.", maxReasonSize, strings.Join(strings.Fields(reason), " "))
}

// Advice returns a clause that names the flag which may mend a failure, or "".
func (r *Reply) Advice() string {
	sent := r.request.Payload
	isBoundedWrite := sent.HasWriteRequest() && !retry.Until(r.ctx).IsZero()
	switch {
	case errors.As(r.cause(), new(*tls.CertificateVerificationError)):
		return "if a private CA signed it, pass that with --ca-file"
	case RefusesVersion(r.Status(), r.refusalBody()) && sent.Method() != mcp.Discover: // a client falls back from that
		return "it does not support the protocol version: offer another with --protocol-version, such as 2025-03-26"
	case isBoundedWrite && r.outcome().SafeToRetry():
		return patience.Advice
	}
	return ""
}

// Explain adds to an error what the command knows of its cause, and redacts its message.
func (r *Reply) Explain(e wire.Error) wire.Error {
	e.Message = r.secrets().Redact(e.Message)
	advice, sent := r.Advice(), r.request.Payload
	if advice != "" && sent.MayWrite() {
		r.client.Logger.Warn("resilientmcp: a flag may help", "method", sent.Method(), "advice", advice)
	}
	e = sent.Advise(e, advice)
	if e.Code != resilientmcp.CodeTransportFailure {
		return e
	}
	return e.WithSentence(r.explanation())
}
