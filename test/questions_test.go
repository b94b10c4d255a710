package test

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

var (
	elicitation = event(request(`"q"`, "elicitation/create", "{}"))

	// asksAndWaits is a tool that would wait for its answer for ever.
	asksAndWaits = stream(elicitation).Then(hang)
)

func TestAnAnswerToAQuestionIsResent(t *testing.T) {
	for name, fault := range map[string]mcptest.Fault{"502": page(502), "504": page(504), "429": page(429), "a reset": drop} {
		subtest(t, name, func(t *testing.T, r *rig) {
			c := r.connect()
			r.Next("tools/call", asksAndWaits)
			r.Next("response", fault)
			s := c.openWrite()
			assert.Equal(t, 202, c.answerQuestion(s).status)
			require.Equal(t, 2, r.count("response"))
			assert.Equal(t, r.Seen("response")[0].Body, r.last("response").Body)
			elapse(time.Minute)
			assert.True(t, s.isOpen())
		})
	}
}

func TestAShortErrorGoesInPlaceOfARefusedAnswer(t *testing.T) {
	for _, status := range []int{400, 403, 413, 502} {
		subtest(t, strconv.Itoa(status), func(t *testing.T, r *rig) {
			c := r.connect()
			r.Next("tools/call", asksAndWaits)
			r.Always("response", when(func(req *mcptest.Request) bool { return strings.Contains(req.Body, "accept") }, page(status)))
			s := c.openWrite()
			assert.Equal(t, 202, c.answerQuestion(s).status)
			assert.Equal(t, `"q"`, r.last("response").ID)
			assert.True(t, gjson.Get(r.last("response").Body, "error.message").Exists())
			elapse(time.Minute)
			assert.True(t, s.isOpen(), "the tool has its answer, and ends the call itself")
		})
	}
}

func TestA401OnAnAnswerGoesToTheClient(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		r.Next("tools/call", asksAndWaits)
		r.Next("response", loginChallenge)
		s := c.openWrite()
		assert.Equal(t, 401, c.answerQuestion(s).status)
		assert.Equal(t, 1, r.count("response"))
		elapse(time.Minute)
		assert.True(t, s.isOpen())
	})
}

func TestACallFailsIfNoAnswerToItsQuestionGetsThrough(t *testing.T) {
	for name, tc := range map[string]struct {
		fault mcptest.Fault
		wait  time.Duration
	}{
		"none can have arrived": {page(429), 0},
		"all are refused":       {page(403), 0},
		"one may have arrived":  {page(504), 8 * time.Second},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			c := r.connect()
			r.Next("tools/call", asksAndWaits)
			r.Always("response", tc.fault)
			s := c.openWrite()
			c.answerQuestion(s)
			assert.Equal(t, tc.wait > 0, s.isOpen())
			elapse(tc.wait)
			require.False(t, s.isOpen())
			assert.Equal(t, resilientmcp.CodeTransportFailure, s.errorCode())
			assert.True(t, s.message(1).Get("error.data.mayHaveRun").Bool())
			assert.Equal(t, "7", gjson.Get(r.last("notifications/cancelled").Body, "params.requestId").Raw)
		})
	}
}

func TestAToolGoesOnThoughTheSecondCopyOfItsAnswerIsRefused(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c, tool := r.connect(), stream(elicitation)
		for range 5 {
			tool = tool.Then(after(6*time.Second, stream(news("working"))))
		}
		r.Next("tools/call", tool.Then(stream(event("$answer"))))
		r.Always("response", inTurn(page(504), text(400, "no pending request")))
		s := c.openWrite()
		c.answerQuestion(s)
		elapse(time.Minute)
		assert.Contains(t, s.got("result.key"), "k")
		assert.Zero(t, r.count("notifications/cancelled"))
	})
}

func TestAQuestionOnTheListeningStreamFailsNoCall(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		s := c.listen()
		r.Next("tools/call", stream(event(progress)).Then(after(time.Minute, stream(event("$answer")))))
		r.Always("response", page(429))
		beside := start(c.write)
		r.server.Push(elicitation)
		elapse(0)
		c.answerQuestion(s)
		beside().succeeded()
		assert.True(t, s.isOpen())
	})
}

func TestACallWhoseAnswerIsLostFailsWhileItIsBeingResumed(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		r.Next("tools/call", stream("id: e1\n"+elicitation).Then(drop))
		r.Always("GET", stream("").Then(hang))
		r.Always("response", turnedAwayForAnHour)
		s := c.openWrite()
		elapse(2 * time.Second)
		c.answerQuestion(s)
		assert.False(t, s.isOpen())
		assert.Equal(t, resilientmcp.CodeTransportFailure, s.errorCode())
	})
}

func TestACallBehindARedirectFailsIfNoAnswerToItsQuestionGetsThrough(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		setDown := r.switchedOutage()
		r.redirect()
		c := r.connect()
		r.Next("tools/call", asksAndWaits)
		call := c.openWrite()
		setDown(true)
		c.answerQuestion(call)
		elapse(time.Minute)

		assert.False(t, call.isOpen())
	})
}
