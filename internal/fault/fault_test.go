package fault

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/stretchr/testify/assert"
)

func answer(status int, body string, header ...string) Answer {
	a := Answer{Status: status, Body: []byte(body), Header: http.Header{}}
	for pair := range slices.Chunk(header, 2) {
		a.Header.Set(pair[0], pair[1])
	}
	return a
}

func rpcError(id, code, message string) string {
	return `{"jsonrpc":"2.0","id":` + id + `,"error":{"code":` + code + `,"message":"` + message + `"}}`
}

func truncated(a Answer) Answer {
	a.Truncated = true
	return a
}

// toolCall is a request with id 7, in a session.
var toolCall = Question{Method: mcp.CallTool, HasSession: true, Established: true, IsOwnID: func(id string) bool { return id == "7" }}

func TestWhatAnAnswerProves(t *testing.T) {
	trusting := toolCall
	trusting.Gateways.Trusted = true
	lackOnlyTrust := []string{"go-sdk's refusal", "Python's refusal", "with Retry-After", "a gateway that is unheard"}
	for name, tc := range map[string]struct {
		answer    Answer
		notRun    bool
		suspicion Suspicion
	}{
		"go-sdk's refusal":          {answer(404, "session not found\n"), false, KnownRefusal},
		"with more words":           {answer(404, "browser session not found"), false, Doubt},
		"under another status":      {answer(400, "session not found"), false, Doubt},
		"cut short":                 {truncated(answer(404, "session not found")), false, Doubt},
		"Python's refusal":          {answer(404, rpcError(`"server-error"`, "-32600", "Session not found")), false, KnownRefusal},
		"under the request's id":    {answer(404, rpcError("7", "-32600", "Session not found")), false, Doubt},
		"a 401":                     {answer(401, "no"), false, NoSuspicion},
		"a 401 from a handler":      {answer(401, rpcError("7", "-1", "no")), false, NoSuspicion},
		"a 401 about a session":     {answer(401, "Session expired"), false, Doubt},
		"with a challenge":          {answer(401, "Session expired", "WWW-Authenticate", "Bearer"), true, NoSuspicion},
		"a 429":                     {answer(429, "slow down"), true, NoSuspicion},
		"a 429 from a handler":      {answer(429, rpcError("7", "-1", "no")), false, NoSuspicion},
		"as an event":               {answer(429, "data: "+rpcError("7", "-1", "no")+"\r\n\r\n"), false, NoSuspicion},
		"with Retry-After":          {answer(429, rpcError("7", "-1", "no"), "Retry-After", "1"), false, NoSuspicion},
		"a 429 with a result":       {answer(429, `{"jsonrpc":"2.0","id":7,"result":{}}`, "Retry-After", "1"), false, NoSuspicion},
		"or the start of one":       {truncated(answer(429, `{"jsonrpc":"2.0","id":7,"res`)), false, NoSuspicion},
		"a 425":                     {answer(425, ""), true, NoSuspicion},
		"a 408":                     {answer(408, ""), false, NoSuspicion},
		"a 503 page on sessions":    {answer(503, "session store is down"), false, NoSuspicion},
		"a 503 error on sessions":   {answer(503, rpcError("null", "-1", "no session")), false, Doubt},
		"invalid params":            {answer(500, rpcError("7", "-32602", "no such session")), false, NoSuspicion},
		"a gateway that is unheard": {answer(503, "no healthy upstream"), false, NoSuspicion},
	} {
		f := Judge(toolCall, tc.answer)
		assert.Equal(t, tc.notRun, f.notRun, name)
		assert.Equal(t, slices.Contains(lackOnlyTrust, name), f.lacksOnlyTrust, name)
		assert.Equal(t, f.notRun || f.lacksOnlyTrust, Judge(trusting, tc.answer).notRun, name)
		assert.Equal(t, tc.suspicion, f.Suspicion, name)
	}
}

func TestProxyStatus(t *testing.T) {
	for value, want := range map[string]bool{
		"edge; error=connection_refused":                      true,
		`"an edge, of ours";ERROR=DNS_TIMEOUT, cdn`:           true,
		"edge; error=connection_timeout":                      false,
		"inner, edge; error=connection_refused":               false,
		`edge; details="; error=connection_refused"`:          false,
		"edge; error=connection_refused; received-status=503": false,
		"": false,
	} {
		assert.Equal(t, want, claimsNotForwarded(answer(502, "", "Proxy-Status", value)), value)
	}
}

func TestCompareAndTally(t *testing.T) {
	judged := func(status int, body string) *Failure { return Judge(toolCall, answer(status, body)) }
	prompt, known := judged(410, "gone at 12:00:01, ray 7f3a"), judged(404, "session not found")
	for want, check := range map[Finding]*Failure{
		Answered:     nil,
		RefusedAlike: judged(410, "gone at 12:00:02, ray b9c"),
		Refused:      judged(404, "other"),
		Unclear:      judged(410, "other"),
	} {
		assert.Equal(t, want, Compare(prompt, check))
	}
	outage := judged(503, "")
	assert.Equal(t, Answered, Tally(known, []*Failure{nil, outage}))
	assert.Equal(t, NoAffinity, Tally(known, []*Failure{known, nil}))
	assert.Equal(t, Refused, Tally(known, []*Failure{known, outage}))
	assert.Equal(t, Unclear, Tally(known, []*Failure{outage}))
}

// Whatever else holds, only proof lets a write go again.
func TestNextNeverResendsAWriteWithoutProof(t *testing.T) {
	for cause := CauseAborted; cause <= CauseLocal; cause++ {
		for retry := AskPolicy; retry <= Immediate; retry++ {
			for bits := range 1 << 9 {
				bit := func(n int) bool { return bits>>n&1 == 1 }
				f := &Failure{Cause: cause, Retry: retry}
				if bit(0) {
					f.Suspicion = Doubt
				}
				if bit(8) {
					f.Suspicion = KnownRefusal
				}
				step := Next(f, CallState{
					Single: bit(1), MayCheckSession: bit(2), SeeksReplica: bit(3), Resumable: bit(4), Resendable: bit(5), MayResendNow: bit(6),
					MayHaveRun: bit(7), Repeatable: func() bool { return false },
				})
				assert.NotContains(t, []Step{ResendNow, BackOff}, step)
			}
		}
	}
}

func TestWhatAnErrorProves(t *testing.T) {
	goAway := errors.New("http2: Transport: cannot retry err [http2: Transport received Server's graceful shutdown GOAWAY]")
	refused := errors.New("http2: Transport: cannot retry err [stream error: stream ID 3; REFUSED_STREAM]")
	for name, tc := range map[string]struct {
		err    error
		ended  *Failure
		trace  Trace
		cause  Cause
		notRun bool
	}{
		"GOAWAY":                 {goAway, nil, Trace{Dialed: true, Writes: 1}, CauseNetwork, true},
		"on a wrapper's 2nd try": {goAway, nil, Trace{Dialed: true, Writes: 2}, CauseNetwork, false},
		"REFUSED_STREAM":         {refused, nil, Trace{Dialed: true}, CauseNetwork, false},
		"no connection":          {io.EOF, nil, Trace{Dialed: true, Unconnected: true}, CauseNetwork, true},
		"no trace":               {io.EOF, nil, Trace{}, CauseNetwork, false},
		"the base's own":         {errors.New("no token"), nil, Trace{}, CauseAborted, false},
		"the context's":          {goAway, Aborted(context.Canceled), Trace{Dialed: true}, CauseAborted, false},
	} {
		f := JudgeError(tc.err, tc.ended, tc.trace)
		assert.Equal(t, tc.cause, f.Cause, name)
		assert.Equal(t, tc.notRun, f.notRun, name)
	}
}

func TestRetryAfter(t *testing.T) {
	now := time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)
	for value, want := range map[string]time.Duration{
		" 7 ": 7 * time.Second, "-5": 0, "soon": 0, "99999999999999999999": 999_999_999 * time.Second,
		"Sat, 01 Jan 2000 00:00:09 GMT":    9 * time.Second,
		"Saturday, 01-Jan-00 00:00:09 GMT": 9 * time.Second,
		"Sat Jan  1 00:00:09 2000":         9 * time.Second,
		"Fri, 31 Dec 1999 00:00:00 GMT":    0,
	} {
		assert.Equal(t, want, retryAfter(http.Header{"Retry-After": {value}}, now), value)
	}
}
