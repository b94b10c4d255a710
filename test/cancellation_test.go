package test

import (
	"strings"
	"testing"
	"time"

	"github.com/resilientmcp/resilientmcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

func TestAnAbandonedAttemptIsCancelledOnTheServer(t *testing.T) {
	timeout := resilientmcp.WithAttemptTimeout(time.Second)
	subtest(t, "each copy of a repeatable tool", func(t *testing.T, r *rig) {
		r.Always("tools/call", hang)
		c := r.connect().with("Authorization", "Bearer a")
		c.write().failed()
		var sent []string
		for _, req := range r.Seen("tools/call") {
			sent = append(sent, req.ID)
		}
		require.Greater(t, len(sent), 1)
		assert.ElementsMatch(t, sent, r.cancelled())
		assert.Equal(t, c.session(), r.last("notifications/cancelled").Session())
		assert.Equal(t, "Bearer a", r.last("notifications/cancelled").Header.Get("Authorization"))
	}, timeout, resilientmcp.WithRepeatableTools("write"))
	subtest(t, "a write, without holding up its error", func(t *testing.T, r *rig) {
		r.Next("tools/call", stream(event(progress)).Then(hang))
		r.Always("notifications/cancelled", hang)
		assert.Equal(t, time.Second, r.connect().within(24*time.Hour).write().took)
		assert.Contains(t, r.cancelled(), "2")
	}, timeout)
	subtest(t, "one whose stream has a message past the size limit", func(t *testing.T, r *rig) {
		r.Next("tools/call", stream(news(strings.Repeat("x", 1<<14))).Then(hang))
		r.connect().write().failed()
		assert.Equal(t, []string{"2"}, r.cancelled())
	}, resilientmcp.WithMaxMessageSize(1<<12))
	subtest(t, "a reply that could not be resumed", func(t *testing.T, r *rig) {
		r.Next("tools/call", cutAfterID)
		r.Always("GET", hang)
		r.connect().within(24 * time.Hour).write().failed()
		assert.Equal(t, []string{"2"}, r.cancelled())
	})
	subtest(t, "not where closing the stream cancels", func(t *testing.T, r *rig) {
		r.Always("tools/call", hang)
		r.client().stateless().write().failed()
		assert.Empty(t, r.cancelled())
	}, timeout)
	subtest(t, "not initialize, which may never be", func(t *testing.T, r *rig) {
		r.Next("initialize", hang)
		r.connect()
		assert.Empty(t, r.cancelled())
	}, timeout)
	subtest(t, "not one that the server refused or answered", func(t *testing.T, r *rig) {
		r.Next("tools/call", page(429))
		r.connect().write().succeeded()
		assert.Empty(t, r.cancelled())
	}, timeout)
}

func TestACancellationNeverNamesTheResend(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect().with("Content-Digest", "sha-256=:abc=:")
		r.Next("tools/call", page(502), after(time.Second, pass))
		c.tool("read", "k").succeeded()
		resend := r.last("tools/call")
		for _, cancel := range r.Seen("notifications/cancelled") {
			if !cancel.At.Before(resend.At) {
				assert.NotEqual(t, resend.ID, gjson.Get(cancel.Body, "params.requestId").Raw)
			}
		}
	}, resilientmcp.WithRepeatableTools("read"))
}

func TestCancellingAResentRequest(t *testing.T) {
	for name, connect := range map[string]func(*rig) *client{"session": (*rig).connect, "no session": (*rig).client} {
		subtest(t, name, func(t *testing.T, r *rig) {
			c := connect(r)
			r.Next("ping", page(502), hang)
			require.Error(t, c.within(time.Second).post(request("7", "ping", "{}")).err)
			c.notify("notifications/cancelled", `{"requestId":7}`)
			assert.Equal(t, r.last("ping").ID, gjson.Get(r.last("notifications/cancelled").Body, "params.requestId").Raw)
		})
	}
	subtest(t, "between attempts stops them", func(t *testing.T, r *rig) {
		c := r.connect()
		r.Next("tools/call", page(429).With("Retry-After", "5"))
		call := start(func() reply { return c.post(request("7", "tools/call", "{}")) })
		c.notify("notifications/cancelled", `{"requestId":7}`)
		call().failed()
		assert.Equal(t, 1, r.count("tools/call"))
	})
}
