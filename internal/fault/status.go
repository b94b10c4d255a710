package fault

import (
	"bytes"
	"fmt"
	"math"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/sse"
)

// An Answer is a response that is neither a 2xx nor a redirect for the client.
type Answer struct {
	Status    int
	Header    http.Header
	Body      []byte
	Truncated bool // Body is only the start of what the server meant to send.
	Received  time.Time
}

// A Question is what [Judge] needs to know of the request that was answered.
type Question struct {
	Method  string
	IsOAuth bool

	// Negotiates is true of handshakes and OAuth, whose 4xx statuses are control flow.
	Negotiates bool

	// HasSession is true if the server was sent the id of a session that it could lose.
	HasSession bool

	// Established is true once the client knows which protocol the endpoint speaks.
	Established bool

	// IsOwnID reports whether the request was sent under a JSON-RPC id.
	IsOwnID func(id string) bool

	Gateways Gateways
}

// Judge says what an answer proves: whether the request ran, whether its session
// may be lost, and whether the client needs the status.
func Judge(q Question, a Answer) *Failure {
	f := &Failure{
		Cause: CauseStatus, Reason: "the server answered " + StatusText(a.Status),
		Status: a.Status, Header: a.Header, Body: a.Body, RetryAfter: retryAfter(a.Header, a.Received),
	}
	marks := f.findResponse(q, a)
	fromHandler := marks.result || marks.ownID

	switch {
	case f.IsChallenge() && f.hasChallengeHeader():
		f.Cause, f.NotRun = CauseVerdict, true
	case q.IsOAuth && isDevicePoll(a.Body), q.Method == mcp.Discover && f.saysMethodUnknown():
		f.Cause = CauseVerdict
	case a.Status == http.StatusTooManyRequests && !marks.result && (!marks.ownID || a.Header.Get("Retry-After") != ""):
		f.NotRun = true
	case (a.Status == http.StatusMisdirectedRequest || a.Status == http.StatusTooEarly) && !fromHandler:
		f.NotRun, f.Outlook = true, Transient
	case f.RPC == nil && !fromHandler && q.Gateways.trust(a):
		f.NotRun, f.Outlook = true, Transient
	case q.HasSession && !fromHandler && !a.Truncated && f.isKnownRefusal():
		f.Cause, f.NotRun, f.Suspicion = CauseLost, true, KnownRefusal
	default:
		f.judgeUnproven(q, fromHandler)
		if f.RPC == nil && claimsNotForwarded(a) {
			f.Reason += " (a gateway claims that it forwarded nothing, which is proof only with WithTrustedGateways)"
		}
	}
	if f.Cause == CauseVerdict {
		f.Outlook = Final
	}
	if q.Method == mcp.Discover && f.IsBotChallenge() {
		f.Outlook = Transient
	}
	return f
}

// judgeUnproven judges an answer that no rule takes at its word.
func (f *Failure) judgeUnproven(q Question, fromHandler bool) {
	refusal := f.Status < 500 && !isPassing4xx(f.Status)
	unauthorized := f.Status == http.StatusUnauthorized
	doubt := refusal && f.Status >= 400 && !unauthorized ||
		unauthorized && f.MentionsSession() ||
		SpeaksOfSession(f.RPC)
	if q.HasSession && doubt {
		f.Suspicion = Doubt
	}
	switch {
	case unauthorized:
		f.Cause, f.NotRun = CauseVerdict, !fromHandler && f.Suspicion == NoSuspicion
	case !refusal, q.HasSession:
	case q.Negotiates:
		f.Cause = CauseVerdict
	case q.Established && f.IsPlainNotFound():
		f.Outlook = Transient
	case q.Established:
	case f.Status == http.StatusBadRequest, f.Status == http.StatusNotFound, f.Status == http.StatusMethodNotAllowed:
		f.Cause = CauseVerdict // Clients tell a server's protocol version by these.
	}
}

// isPassing4xx reports whether a 4xx is about the moment or the connection, and not about the request.
func isPassing4xx(status int) bool {
	switch status {
	case http.StatusRequestTimeout, http.StatusMisdirectedRequest, http.StatusTooEarly, http.StatusTooManyRequests:
		return true
	}
	return false
}

// StatusText returns the likes of "HTTP 502 Bad Gateway".
func StatusText(status int) string {
	return strings.TrimSpace(fmt.Sprintf("HTTP %d %s", status, http.StatusText(status)))
}

// handlerMarks are the signs that a handler wrote a body. No gateway or limiter writes a result,
// and few know the request's id.
type handlerMarks struct {
	result bool // The body has a result, or broke off where one could have followed.
	ownID  bool // It has an error, however malformed, under the request's id.
}

// findResponse notes the first sound JSON-RPC error in the body, which may be JSON
// or SSE, and returns the signs that a handler wrote it.
func (f *Failure) findResponse(q Question, a Answer) (marks handlerMarks) {
	label := mcp.MediaType(a.Header)
	unfinished := a.Truncated && (label == mcp.JSON || label == mcp.SSE)
	for _, document := range documents(a.Body) {
		scanner := jsonrpc.Scanner{Data: document, FoldKeys: true}
		msgs, _, err := scanner.Parse(nil)
		unfinished = unfinished && err != nil
		for _, m := range msgs {
			isResponse := m.IsRPC || q.IsOwnID(m.ID)
			marks.result = marks.result || isResponse && (m.Result.Exists() && !m.Error.Exists() || err != nil && a.Truncated)
			marks.ownID = marks.ownID || m.Error.Exists() && q.IsOwnID(m.ID)
			if err == nil && m.IsRPC && m.Error.Exists() && f.RPC == nil {
				f.RPC, f.RPCID = jsonrpc.ParseError(m.Error.In(document)), string(m.IDAt.In(document))
			}
		}
	}
	marks.ownID = marks.ownID || unfinished // It may have been about to come.
	return marks
}

// documents returns a body, and the data of any events in it.
func documents(body []byte) [][]byte {
	all := [][]byte{body}
	var events sse.Reader
	events.Reset(bytes.NewReader(body), new(bytes.Buffer), len(body))
	for ev, _ := events.Next(); ev != nil; ev, _ = events.Next() {
		if len(ev.Data) > 0 {
			all = append(all, bytes.Clone(ev.Data))
		}
	}
	return all
}

var (
	namesProbe    = regexp.MustCompile(`server\\?/discover`)
	methodUnknown = regexp.MustCompile(`(?i)(missing|no|unknown|unsupported|unrecognized|no such) (handler|method|request)` +
		`|(method|discover)\W+(\S+ )?(is )?(not (found|supported|implemented)|unknown|unsupported)`)
)

// saysMethodUnknown reports whether a 5xx says that the server has no
// server/discover, as servers built on the Java SDK do.
func (f *Failure) saysMethodUnknown() bool {
	if f.Status != http.StatusInternalServerError && f.Status != http.StatusNotImplemented {
		return false
	}
	named := namesProbe.Match(f.Body)
	return f.RPC != nil && f.RPC.Code == jsonrpc.CodeMethodNotFound ||
		named && f.Status == http.StatusNotImplemented ||
		(named || bytes.Contains(bytes.ToLower(f.Body), []byte("method"))) && methodUnknown.Match(f.Body)
}

// retryAfter returns the wait that a response asks for, or zero.
func retryAfter(h http.Header, now time.Time) time.Duration {
	const most = 999_999_999 // seconds, which a Duration holds with room for sums
	value := strings.TrimSpace(mcp.Header(h, "Retry-After"))
	if date, err := http.ParseTime(value); err == nil {
		return min(max(date.Sub(now), 0), most*time.Second)
	}
	// ParseUint gives zero for junk, and its largest value for too many digits.
	seconds, _ := strconv.ParseUint(value, 10, 32)
	return time.Duration(min(seconds, most)) * time.Second
}

// RetryAfterSeconds rounds RetryAfter up.
func (f *Failure) RetryAfterSeconds() int64 { return int64(math.Ceil(f.RetryAfter.Seconds())) }

// requestIDHeaders are where gateways put their id for a request, the most common first.
var requestIDHeaders = []string{
	"X-Request-Id", "Request-Id", "X-Correlation-Id", "X-Amzn-Requestid", "X-Amz-Apigw-Id", "Apigw-Requestid",
	"Apim-Request-Id", "X-Ms-Request-Id", "X-Kong-Request-Id", "X-Databricks-Request-Id", "Fly-Request-Id",
	"X-Vercel-Id", "Cf-Ray", "X-Amz-Cf-Id", "X-Azure-Ref", "X-Cloud-Trace-Context", "X-Amzn-Trace-Id",
}

// RequestID returns a gateway's id for the request that h answers. An id that is
// not a short line of printable ASCII counts as none, for it goes into logs.
func RequestID(h http.Header) string {
	const maxLength = 200
	isUnprintable := func(r rune) bool { return r < ' ' || r > '~' }
	for _, name := range requestIDHeaders {
		id := mcp.Header(h, name)
		if id != "" && len(id) <= maxLength && !strings.ContainsFunc(id, isUnprintable) {
			return id
		}
	}
	return ""
}

// RequestIDHeader returns a header that holds nothing of h but its [RequestID].
func RequestIDHeader(h http.Header) http.Header {
	return http.Header{requestIDHeaders[0]: {RequestID(h)}}
}
