package test

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/stretchr/testify/assert"
)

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

func TestAnEndpointEventFailsAHandshakeAtOnce(t *testing.T) {
	for _, events := range []string{"event: endpoint\ndata: /messages\n\n", ": hi\r\n\r\nevent:endpoint\r\ndata:/messages\r\n\r\n"} {
		test(t, func(t *testing.T, r *rig) {
			r.Always("initialize", stream(events).Then(hang))
			got := r.client().within(time.Minute).initialize()
			assert.Contains(t, fmt.Sprint(got.err, got.body), "HTTP+SSE")
			assert.Zero(t, got.took)
		})
	}
}

func TestARecoveryRestoresEverySubscription(t *testing.T) {
	const subscriptions = 300
	subscribeAll := func(r *rig) *client {
		c := r.connect()
		for i := range subscriptions {
			c.call("resources/subscribe", fmt.Sprintf(`{"uri":"r%d"}`, i)).succeeded()
		}
		r.Always("resources/subscribe", after(time.Second, pass))
		r.forget()
		return c
	}
	subtest(t, "eight at a time, in the background", func(t *testing.T, r *rig) {
		assert.Less(t, subscribeAll(r).read().succeeded().took, 3*time.Second)
		elapse(time.Minute)
		assert.Len(t, r.server.Sessions()[0].Subscriptions, subscriptions)
		perSecond := map[int64]int{}
		for _, req := range r.Seen("resources/subscribe")[subscriptions:] {
			perSecond[req.At.Unix()]++
		}
		assert.Equal(t, 8, slices.Max(slices.Collect(maps.Values(perSecond))))
	})
	subtest(t, "through a second loss", func(t *testing.T, r *rig) {
		c := subscribeAll(r)
		c.read().succeeded()
		elapse(5 * time.Second)
		c.loseUnnoticed()
		elapse(time.Minute)
		assert.Len(t, r.server.Sessions()[0].Subscriptions, subscriptions)
	})
	subtest(t, "through a short outage", func(t *testing.T, r *rig) {
		subscribeAll(r).read().succeeded()
		r.Mend()
		r.outage(page(502))
		elapse(time.Minute)
		assert.Len(t, r.server.Sessions()[0].Subscriptions, subscriptions)
	})
}

func TestAStreamIsOpenedOnceASecondAtMost(t *testing.T) {
	for name, listen := range listenings {
		for end, fault := range map[string]mcptest.Fault{"an orderly end": opening(news("a")), "a reset": opening(news("a")).Then(drop)} {
			subtest(t, name+"/"+end, func(t *testing.T, r *rig) {
				r.Always(name, fault)
				s := listen(r)
				elapse(15 * time.Second)
				assert.GreaterOrEqual(t, slices.Min(r.gaps(name)), 1.0)
				assert.True(t, s.isOpen())
			})
		}
	}
}

func TestALostSessionsStreamBacksOff(t *testing.T) {
	for name, opts := range map[string][]resilientmcp.Option{"recovery fails": nil, "no recovery": {resilientmcp.WithoutSessionRecovery()}} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.connect().listen()
			r.Always("initialize", page(403))
			r.restart()
			elapse(time.Minute)
			assert.Less(t, r.count("GET"), 15)
		}, opts...)
	}
}

func TestACancelledSubscriptionIsIssuedAgainOrEnded(t *testing.T) {
	cancellation := stream(event(notification("notifications/cancelled", `{"requestId":$id}`)))
	for _, filter := range []string{toolsFilter, "{}"} {
		for end, then := range map[string]mcptest.Fault{"an end": pause(0), "a reset": drop, "a result": subscriptionResult} {
			subtest(t, filter+"/"+end, func(t *testing.T, r *rig) {
				r.Next("subscriptions/listen", acknowledge(filter).Then(cancellation).Then(then), acknowledge(filter).Then(hang))
				s := r.subscribeTo(filter)
				elapse(time.Minute)
				issuedAgain := r.count("subscriptions/listen") == 2
				assert.Equal(t, issuedAgain, s.isOpen())
				assert.NotEqual(t, issuedAgain, slices.Contains(s.got("method"), "notifications/cancelled"))
			})
		}
	}
}

func TestATokenFieldAloneDoesNotMakeAFormOAuths(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		r.Always(mcptest.Any, page(500))
		got := r.oauth("/api/chat.postMessage", typeForm).post("token=abc&text=hello")
		assert.Equal(t, 500, got.status)
		assert.Contains(t, got.body, "Oops")
	})
}
