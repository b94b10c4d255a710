package fault

import (
	"bytes"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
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
	found := readErrorBody(q.IsOwnID, a)
	f.RPC, f.RPCID = found.rpc, found.rpcID
	marks := found.handlerMarks
	fromHandler := marks.any()

	switch {
	case f.IsChallenge() && f.hasChallengeHeader():
		f.Cause = CauseActionable
	case q.IsOAuth && isDevicePoll(a.Body), q.Method == mcp.Discover && SaysMethodUnknown(a.Status, a.Body):
		f.Cause = CauseActionable
	case isTurnedAwayAtTheDoor(a.Status) && !fromHandler:
	case f.RPC == nil && !fromHandler && q.Gateways.sayNotForwarded(a):
		if a.Status < http.StatusInternalServerError { // No retry policy knows that such a status can pass.
			f.Retry = Transient
		}
	case q.HasSession && !fromHandler && !a.Truncated && f.isKnownRefusal():
		f.Cause, f.Suspicion = CauseLost, KnownRefusal
	default:
		f.judgeUnproven(q, marks)
	}
	f.proveByAnswer(q, a, marks)
	if f.Cause == CauseActionable {
		f.Retry = Final
	}
	if q.Method == mcp.Discover && f.IsBotChallenge() {
		f.Retry = Transient
	}
	return f
}

// judgeUnproven judges an answer that no rule takes at its word.
func (f *Failure) judgeUnproven(q Question, marks handlerMarks) {
	refusal := f.Status < 500 && !IsPassing4xx(f.Status)
	unauthorized := f.Status == http.StatusUnauthorized
	rejected := refusal && f.Status >= 400 && !unauthorized
	doubt := rejected || unauthorized && f.MentionsSession() || SpeaksOfSession(f.RPC)
	if q.HasSession && doubt && !marks.message {
		f.Suspicion = Doubt
	}
	switch {
	case unauthorized:
		f.Cause = CauseActionable
	case !refusal, q.HasSession:
	case q.Negotiates:
		f.Cause = CauseActionable
	case q.Established && f.IsPlainNotFound():
		f.Retry = Transient
	case q.Established:
	case f.Status == http.StatusBadRequest, f.Status == http.StatusNotFound, f.Status == http.StatusMethodNotAllowed:
		f.Cause = CauseActionable // Clients tell a server's protocol version by these.
	}
}

// IsPassing4xx reports whether a 4xx is about the moment or the connection, and not about
// the request.
func IsPassing4xx(status int) bool {
	switch status {
	case http.StatusRequestTimeout, http.StatusMisdirectedRequest, http.StatusTooEarly, http.StatusTooManyRequests:
		return true
	}
	return false
}

// IsTroubleStatus reports whether a status is one by which a gateway says that the server is
// out of reach.
func IsTroubleStatus(status int) bool { return status >= http.StatusBadGateway }

// StatusText returns the likes of "HTTP 502 Bad Gateway".
func StatusText(status int) string {
	return strings.TrimSpace(fmt.Sprintf("HTTP %d %s", status, http.StatusText(status)))
}

var (
	namesProbe    = regexp.MustCompile(`server\\?/discover`)
	methodUnknown = regexp.MustCompile(`(?i)(missing|no|no such|un(known|supported|recogni[sz]ed|handled|implemented))[ _]?((json-?)?rpc |mcp )?(handler|method|request)` +
		`|invalid[ _]?method` +
		`|(method|discover)[\W_]*(\S+ )?(is )?(not[ _]?(found|supported|implemented)|unknown|unsupported|does not exist)`)
)

// SaysMethodUnknown reports whether a 5xx says that the server has no
// server/discover, as servers built on the Java SDK do.
func SaysMethodUnknown(status int, body []byte) bool {
	if status != http.StatusInternalServerError && status != http.StatusNotImplemented {
		return false
	}
	rpc := readErrorBody(func(string) bool { return false }, Answer{Body: body}).rpc
	named := namesProbe.Match(body)
	return rpc != nil && rpc.Code == jsonrpc.CodeMethodNotFound ||
		named && status == http.StatusNotImplemented ||
		(named || bytes.Contains(bytes.ToLower(body), []byte("method"))) && methodUnknown.Match(body)
}
