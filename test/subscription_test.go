package test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestACutSubscriptionIsReissued(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		end := after(time.Hour, stream(event(`{"jsonrpc":"2.0","id":$id,"result":`+subscriptionMeta+`}`)))
		r.Next("subscriptions/listen", page(503), subscribed("a").Then(drop), page(404), subscribed("b"), subscribed("c").Then(end))
		s := r.client().subscribe()
		elapse(time.Minute)
		assert.Equal(t, []string{acknowledged, "a", "b", "c"}, s.got("method"))
		assert.Equal(t, []string{"7", "7", "7", "7"}, s.got("params._meta.*"))
		assert.NotEqual(t, "7", r.last("subscriptions/listen").ID)

		elapse(2 * time.Hour)
		assert.Equal(t, "7", s.got("id")[4])
		assert.Equal(t, "7", s.got("result._meta.*")[4])
		assert.False(t, s.isOpen())
		assert.Equal(t, 5, r.count("subscriptions/listen"))
	})
}

func TestASubscriptionThatIsRefusedEnds(t *testing.T) {
	subtest(t, "at first", func(t *testing.T, r *rig) {
		r.Always("subscriptions/listen", rpcError(404, "$id", -32601, "no"))
		assert.EqualValues(t, -32601, r.client().call("subscriptions/listen", "{}").response().Get("error.code").Int())
		assert.Equal(t, 1, r.count("subscriptions/listen"))
	})
	subtest(t, "for want of a token", func(t *testing.T, r *rig) {
		r.Next("subscriptions/listen", subscribed("a"), page(401))
		s := r.client().subscribe()
		elapse(time.Minute)
		assert.Equal(t, []string{"", "", "401"}, s.got("error.data.httpStatus"))
		assert.False(t, s.isOpen())
	})
}
