package test

import (
	"net/http"
	"testing"
	"time"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/stretchr/testify/assert"
)

func TestACutReplyIsResumed(t *testing.T) {
	for name, gets := range map[string][]mcptest.Fault{
		"at once":         {theRest},
		"after an outage": {page(503), drop, page(409), theRest},
		"after idle cuts": {stream(""), stream(""), theRest},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.Next("tools/call", cutAfterID)
			r.Next("GET", gets...)
			c := r.connect()
			assert.Len(t, c.write().succeeded().messages(), 2)
			assert.Equal(t, 1, r.server.TakeRuns("k"))
			assert.Equal(t, "e1", r.last("GET").Header.Get("Last-Event-ID"))
			assert.Equal(t, c.session(), r.last("GET").Session())
		})
	}
}

func TestASilentResumeIsRepeated(t *testing.T) {
	for name, silent := range map[string]mcptest.Fault{
		"no headers":     hang,
		"comments":       stream(": keepalive\n\n").Then(hang),
		"after a replay": stream("id: e1\n" + event(progress)).Then(hang),
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.Next("tools/call", cutAfterID)
			r.Next("GET", silent, silent, silent, theRest)
			assert.InDelta(t, 5+10+20, r.connect().write().succeeded().took.Seconds(), 1)
			assert.Equal(t, 1, r.server.TakeRuns("k"))
		})
	}
}

func TestAServerMayPollForLong(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		r.Next("tools/call", stream("id: start\nretry: 7000\ndata:\n\n"))
		for i := range 20 {
			r.Next("GET", stream("id: "+string(rune('a'+i))+"\ndata:\n\n"))
		}
		r.Next("GET", theRest)
		assert.Equal(t, 21*7*time.Second, r.connect().write().succeeded().took)
	})
}

func TestARefusedResumeFailsThatRequestOnly(t *testing.T) {
	for name, fault := range map[string]mcptest.Fault{
		"400": page(400), "404": page(404), "405": page(405), "500": page(500), "503": page(503),
		"HTML": page(200), "nothing": stream(""), "redirect": respond(307, "", "").With("Location", "/moved"),
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.Next("tools/call", cutAfterID)
			r.Always("GET", fault)
			c := r.connect()
			assert.True(t, c.write().failed().Get("data.mayHaveRun").Bool())
			assert.Equal(t, 1, r.server.TakeRuns("k"))
			assert.Zero(t, r.count("/moved"))
			c.write().succeeded()
		})
	}
}

func TestAReadThatCannotBeResumedIsResent(t *testing.T) {
	cutRead := func(t *testing.T, r *rig, c *client, gets int) {
		r.Next("tools/list", cutAfterID)
		r.Always("GET", page(400))
		c.list().succeeded()
		assert.Equal(t, 2, r.count("tools/list"))
		assert.Equal(t, gets, r.count("GET"))
	}
	subtest(t, "refused", func(t *testing.T, r *rig) { cutRead(t, r, r.connect(), 1) })
	subtest(t, "POST-only", func(t *testing.T, r *rig) { cutRead(t, r, r.connect(), 0) }, resilientmcp.WithPOSTOnly(nil))
	subtest(t, "stateless", func(t *testing.T, r *rig) { cutRead(t, r, r.client().with("Mcp-Protocol-Version", "2026-07-28"), 0) })
}

func TestAClientMayResumeAReplyThatItLeft(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		r.Next("tools/list", page(502), stream("id: e1\n"+event(progress)).Then(hang))
		c := r.connect()
		left := c.open(c.within(time.Second).request(http.MethodPost, request("7", "tools/list", "{}")))
		elapse(time.Second)
		assert.False(t, left.isOpen())

		r.Next("GET", stream(event(`{"jsonrpc":"2.0","id":`+r.last("tools/list").ID+`,"result":{}}`)))
		rest := c.with("Last-Event-ID", left.lastID()).listen()
		elapse(time.Second)
		assert.Equal(t, []string{"7"}, rest.got("id"))
		assert.False(t, rest.isOpen())
	})
}

func TestAResumeThatGetsA401IsLeftToTheClient(t *testing.T) {
	subtest(t, "which has a new token", func(t *testing.T, r *rig) {
		assert.Equal(t, []string{"{}"}, r.connect().resumeWithToken("new").got("result"))
		assert.Equal(t, 1, r.takeRuns("k"))
	})
	subtest(t, "once", func(t *testing.T, r *rig) {
		s := r.connect().resumeWithToken("old")
		assert.Equal(t, 200, s.status)
		assert.Equal(t, []string{"7"}, s.got("id"))
		assert.Equal(t, []string{"true"}, s.got("error.data.mayHaveRun"))
		assert.Equal(t, 2, r.count("GET"))
	})
}
