package test

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// A reply is all that the client got for a request.
type reply struct {
	t      *testing.T
	id     string
	err    error
	status int
	header http.Header
	body   string
	took   time.Duration
}

// messages returns the JSON-RPC messages in the body, read as its content type says.
func (r reply) messages() (msgs []gjson.Result) {
	if r.header.Get("Content-Type") != mcptest.SSE {
		return gjson.Parse(r.body).Array()
	}
	var events eventLog
	events.read(strings.NewReader(r.body))
	return events.msgs
}

// response returns the reply's one response, which must have the request's id.
func (r reply) response() gjson.Result {
	r.t.Helper()
	require.NoError(r.t, r.err)
	responses := slices.DeleteFunc(r.messages(), func(m gjson.Result) bool { return m.Get("method").Exists() })
	require.Len(r.t, responses, 1, "status %d, body %.500q", r.status, r.body)
	require.True(r.t, gjson.Valid(responses[0].Raw), r.body)
	if r.id != "" {
		require.Equal(r.t, r.id, responses[0].Get("id").Raw)
	}
	return responses[0]
}

func (r reply) succeeded() reply {
	r.t.Helper()
	require.True(r.t, r.response().Get("result").Exists(), r.body)
	require.Equal(r.t, 200, r.status)
	return r
}

// ok reports whether the reply ends in a result. Any goroutine may call it.
func (r reply) ok() bool {
	msgs := r.messages()
	return r.err == nil && len(msgs) > 0 && msgs[len(msgs)-1].Get("result").Exists()
}

// failed returns the error that the transport made.
func (r reply) failed() gjson.Result {
	r.t.Helper()
	e := r.response().Get("error")
	require.EqualValues(r.t, resilientmcp.CodeTransportFailure, e.Get("code").Int(), r.body)
	require.Equal(r.t, 200, r.status)
	assert.NotContains(r.t, r.body, mcptest.Secret)
	return e
}

// didNotRun returns the error of a write that the transport says has not run.
func (r reply) didNotRun() gjson.Result {
	r.t.Helper()
	e := r.failed()
	assert.Equal(r.t, "false", e.Get("data.mayHaveRun").Raw, r.body)
	assert.Contains(r.t, e.Get("message").Str, "did not run")
	return e
}

// mayHaveRun returns the error of a write that the transport says may have run.
func (r reply) mayHaveRun() gjson.Result {
	r.t.Helper()
	e := r.failed()
	assert.True(r.t, e.Get("data.mayHaveRun").Bool(), r.body)
	assert.Contains(r.t, e.Get("message").Str, "may have run")
	return e
}

// lostState returns the error of a call that was told of lost state.
func (r reply) lostState() gjson.Result {
	r.t.Helper()
	e := r.failed()
	assert.True(r.t, e.Get("data.stateLost").Bool(), r.body)
	return e
}

func (r reply) httpError() *resilientmcp.HTTPError {
	r.t.Helper()
	var e *resilientmcp.HTTPError
	require.ErrorAs(r.t, r.err, &e, "status %d, body %q", r.status, r.body)
	return e
}

func successes(replies []reply) (n int) {
	for _, got := range replies {
		if got.ok() {
			n++
		}
	}
	return n
}

// An eventLog is what a client has read of a stream.
type eventLog struct {
	mu    sync.Mutex
	msgs  []gjson.Result
	id    string
	ended bool
}

// read splits a stream as the SDKs do, and not with the reader under test.
func (l *eventLog) read(body io.Reader) {
	lines := bufio.NewScanner(body)
	lines.Buffer(nil, 1<<26)
	var name, data string
	for lines.Scan() {
		field, value, _ := strings.Cut(lines.Text(), ":")
		value = strings.TrimPrefix(value, " ")
		l.mu.Lock()
		switch {
		case field == "event":
			name = value
		case field == "data":
			data += value + "\n"
		case field == "id":
			l.id = value
		case lines.Text() == "":
			if data = strings.TrimSpace(data); data != "" && (name == "" || name == "message") {
				l.msgs = append(l.msgs, gjson.Result{Type: gjson.JSON, Raw: data})
			}
			name, data = "", ""
		}
		l.mu.Unlock()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ended = true
}

// An openStream is a response that a goroutine is reading.
type openStream struct {
	eventLog
	status int
	took   time.Duration // until its headers
	io.Closer
}

// got returns the value at path in each message so far.
func (s *openStream) got(path string) (values []string) {
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range s.msgs {
		values = append(values, m.Get(path).String())
	}
	return values
}

func (s *openStream) message(index int) gjson.Result {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.msgs[index]
}

// errorCode returns that of the last message of s, or zero.
func (s *openStream) errorCode() int {
	codes := s.got("error.code")
	code, _ := strconv.Atoi(codes[len(codes)-1])
	return code
}

func (s *openStream) lastID() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.id
}

func (s *openStream) isOpen() bool {
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.status == 200 && !s.ended
}

// A reportLog is what a request observer has been told.
type reportLog struct {
	mu      sync.Mutex
	reports []resilientmcp.Report
}

func (l *reportLog) add(_ context.Context, report resilientmcp.Report) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.reports = append(l.reports, report)
}

// take returns the reports since the last take.
func (l *reportLog) take() []resilientmcp.Report {
	synctest.Wait()
	l.mu.Lock()
	defer l.mu.Unlock()
	reports := l.reports
	l.reports = nil
	return reports
}

func (l *reportLog) takeOne(t *testing.T) resilientmcp.Report {
	t.Helper()
	reports := l.take()
	require.Len(t, reports, 1)
	return reports[0]
}
