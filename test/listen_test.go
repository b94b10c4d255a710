package test

import (
	"net/http"
	"testing"
	"time"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestARefusedStreamIsNeutralized(t *testing.T) {
	for name, fault := range map[string]mcptest.Fault{
		"405": page(405), "400": page(400), "403": page(403), "404": page(404), "406": page(406), "501": page(501),
		"HTML": page(200), "JSON": asJSON("{}"), "204": respond(204, mcptest.SSE, ""),
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.Always("GET", fault)
			c := r.connect()
			s := c.listen()
			elapse(time.Hour)
			c.write().succeeded()
			assert.True(t, s.isOpen())
			assert.Zero(t, s.took)
			assert.Empty(t, s.got("@this"))

			require.NoError(t, s.Close())
			assert.True(t, c.listen().isOpen())
			assert.Equal(t, 1, r.count("GET"))
			assert.Len(t, r.observed(resilientmcp.EventNeutralize), 1)
		})
	}
}

func TestTheStreamOutlivesItsConnections(t *testing.T) {
	worked := stream(news("a")).Then(drop)
	for name, faults := range map[string][]mcptest.Fault{
		"cut":                   {worked},
		"cut in an event":       {stream(news("a") + `data: {"jsonrpc":`).Then(drop)},
		"ended":                 {stream(news("a"))},
		"junk":                  {stream(event("<p>") + news("a") + event(`{"jsonrpc":"2.0"}`))},
		"outage at first":       {drop, page(503), page(409), page(429), worked},
		"refused after working": {worked, page(400), page(403), page(200), page(406)},
		"redirect":              {worked, respond(307, "", "").With("Location", "/moved")},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.Next("GET", faults...)
			c := r.connect()
			r.http.CloseIdleConnections() // or net/http itself repeats a dropped GET
			s := c.listen()
			r.server.Push(news("b"))
			elapse(time.Minute)
			assert.Equal(t, []string{"a", "b"}, s.got("method"))
			assert.True(t, s.isOpen())
			assert.Len(t, r.observed(resilientmcp.EventReconnect), len(faults))
			assert.Zero(t, r.count("/moved"))
		})
	}
}

func TestReconnectsArePaced(t *testing.T) {
	for name, fault := range map[string]mcptest.Fault{"503": page(503), "empty": stream(""), "short": stream("retry: 1\n\n")} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.Always("GET", fault)
			r.connect().listen()
			elapse(20 * time.Second)
			assert.LessOrEqual(t, r.count("GET"), 12)
			elapse(time.Hour)
			before := r.count("GET")
			elapse(15 * time.Second)
			assert.Greater(t, r.count("GET"), before)
		})
	}
	subtest(t, "but not after a stream that lasted", func(t *testing.T, r *rig) {
		r.Always("GET", stream("").Then(after(time.Minute, drop)))
		r.connect().listen()
		elapse(10 * time.Minute)
		for _, e := range r.observed(resilientmcp.EventReconnect) {
			assert.Less(t, e.Wait, time.Second)
		}
		assert.Equal(t, 10, r.count("GET"))
	})
}

func TestWithheldHeadersAreNotWaitedFor(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		r.Always("GET", after(time.Minute, stream(news("a")).Then(hang)))
		assert.Equal(t, 500*time.Millisecond, r.connect().within(time.Second).listen().took)
		s := r.connect().listen()
		assert.Equal(t, 2*time.Second, s.took)
		elapse(time.Minute)
		assert.Equal(t, []string{"a"}, s.got("method"))
	})
}

func TestAnEventIDThatDoesNotWorkIsDropped(t *testing.T) {
	for name, fault := range map[string]mcptest.Fault{"400": page(400), "500": page(500), "silence": stream("").Then(hang)} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.Next("GET", stream("id: e1\n"+news("a")), page(503), fault)
			r.connect().listen()
			elapse(time.Minute)
			assert.Equal(t, []string{"", "e1", "e1", ""}, r.lastEventIDs())
		})
	}
}

func TestAStreamThatNeedsALogin(t *testing.T) {
	subtest(t, "at first gets the status", func(t *testing.T, r *rig) {
		r.Next("GET", page(401))
		assert.Equal(t, 401, r.connect().listen().status)
	})
	subtest(t, "later ends with a new event id", func(t *testing.T, r *rig) {
		r.Next("GET", stream("id: e1\n"+news("a")), page(401), page(401), stream(news("b")).Then(hang))
		c := r.connect()
		ids := map[string]bool{"e1": true}
		for range 2 {
			s := c.listen()
			elapse(time.Minute)
			assert.Equal(t, 200, s.status)
			require.False(t, s.isOpen())
			ids[s.lastID()] = true
			c = c.with("Last-Event-ID", s.lastID())
		}
		assert.Len(t, ids, 3)
		assert.Equal(t, []string{"b"}, c.listen().got("method"))
		assert.Equal(t, []string{"", "e1", "e1", "e1"}, r.lastEventIDs())
	})
}

func TestEachStreamThatATimeoutEndsShowsProgress(t *testing.T) {
	for name, fault := range map[string]mcptest.Fault{"idle": pass, "neutralized": page(405), "failing": page(503)} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.Always("GET", fault)
			c := r.connect()
			r.http.Timeout = 3 * time.Second
			ids := map[string]bool{"": true}
			for range 7 {
				s := c.listen()
				elapse(r.http.Timeout)
				require.False(t, s.isOpen())
				assert.Equal(t, 200, s.status)
				ids[s.lastID()] = true
				c = c.with("Last-Event-ID", s.lastID())
			}
			assert.Len(t, ids, 8)
			assert.Subset(t, []string{""}, r.lastEventIDs())
			assert.LessOrEqual(t, r.count("GET"), 12)
		})
	}
}

func TestClosingTheStreamEndsItsWork(t *testing.T) {
	for name, fault := range map[string]mcptest.Fault{"open": pass, "withheld": hang, "failing": page(503), "neutralized": page(405), "lost": page(404)} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.Next("GET", stream(""))
			r.Always("GET", fault)
			s := r.connect().listen()
			elapse(time.Minute)
			require.NoError(t, s.Close())
			assert.False(t, s.isOpen())
			assert.Empty(t, transportGoroutines())
			assert.Error(t, r.last("GET").Context().Err())
		})
	}
}

func TestDeletingTheSessionEndsTheStream(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		s := c.listen()
		c.delete()
		assert.False(t, s.isOpen())
		assert.Equal(t, 1, r.count(http.MethodGet))
	})
}

func TestARedirectAfterAFaultGoesBackToTheClient(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		r.Next("GET", page(502))
		r.redirect()
		c := r.connect()
		first := c.listen()
		elapse(time.Second)
		assert.False(t, first.isOpen())

		second := c.with("Last-Event-ID", first.lastID()).listen()
		r.server.Push(news("a"))
		assert.Equal(t, []string{"a"}, second.got("method"))
	})
}
