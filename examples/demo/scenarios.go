package main

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/mcptest"
)

// A scenario is a fault, and the calls that meet it.
type scenario struct {
	name             string
	reads, toolCalls int
	stateless        bool // the server keeps no sessions

	// play makes the calls, and counts what becomes of them.
	play func(context.Context, *trial) error
}

var scenarios = []scenario{
	inTurn("10% mixed faults", 400, func(s *server, call int) {
		s.gateway.Always(mcptest.Any, mcptest.Mixed(uint64(call), 0.1))
	}),
	inTurn("a cut stream", 20, func(s *server, call int) {
		if call == 10 {
			s.gateway.Next("resources/read", mcptest.CutStream)
		}
	}),
	inTurn("a server restart", 20, func(s *server, call int) {
		if call == 10 {
			s.restart()
		}
	}),
	{name: "a 3 s redeploy", toolCalls: redeployCalls, play: playRedeploy},
	{name: "without sessions", toolCalls: redeployCalls, stateless: true, play: playRedeploy},
	{name: "an overload", toolCalls: overloadCalls, stateless: true, play: playOverload},
}

// inTurn returns a scenario of one call after another: reads at even places, and tool
// calls at odd ones. prepare sets up the faults for one call. They depend on its place
// alone, so every contender meets the same ones, however often it resends.
//
// A session that has died is replaced, as a careful program would do. Otherwise every
// later call would fail too.
func inTurn(name string, calls int, prepare func(s *server, call int)) scenario {
	play := func(ctx context.Context, t *trial) error {
		for call := 0; call < calls; {
			session, err := t.connect(ctx)
			if err != nil {
				return err
			}
			for alive := true; alive && call < calls; call++ {
				prepare(t.server, call)
				var ok bool
				if call%2 == 0 {
					ok = t.read(ctx, session)
				} else {
					ok = t.charge(ctx, session, order{call})
				}
				t.server.gateway.Mend()
				alive = ok || session.Ping(ctx, nil) == nil
				if !alive {
					t.sessionsLost++
				}
			}
			_ = session.Close() // a dead session reports its cause again
		}
		return nil
	}
	return scenario{name: name, reads: calls / 2, toolCalls: calls / 2, play: play}
}

const (
	outage        = 3 * time.Second
	redeployCalls = 20
	callsBefore   = 5 // that end before the redeploy
	callInterval  = 150 * time.Millisecond
)

// playRedeploy begins tool calls at a steady rate, whatever has become of earlier ones.
// One is running when the server stops, and those after it begin during the outage.
func playRedeploy(ctx context.Context, t *trial) error {
	session, err := t.connect(ctx)
	if err != nil {
		return err
	}
	defer session.Close()
	for call := range callsBefore {
		t.charge(ctx, session, order{call})
	}

	restarted := t.server.redeploy(outage)
	var calls sync.WaitGroup
	for call := callsBefore; call < redeployCalls; call++ {
		calls.Go(func() { t.charge(ctx, session, order{call}) })
		time.Sleep(callInterval)
	}
	calls.Wait()

	<-restarted
	if session.ID() != "" && session.Ping(ctx, nil) != nil {
		t.sessionsLost++
	}
	return nil
}

const (
	overloadCalls = 200
	offered       = 50 // calls a second
	capacity      = 40 // requests a second
)

// playOverload begins tool calls a little faster than a rate limit lets them through. It answers
// the others with 503, as nginx's limit_req does.
func playOverload(ctx context.Context, t *trial) error {
	session, err := t.connect(ctx)
	if err != nil {
		return err
	}
	defer session.Close()
	limit := mcptest.NewBucket(capacity, 5)
	t.server.gateway.Always(mcptest.Any, func(w http.ResponseWriter, r *mcptest.Request) {
		if limit.Take() {
			r.Forward(w)
		} else {
			mcptest.ErrorPage(http.StatusServiceUnavailable)(w, r)
		}
	})

	var calls sync.WaitGroup
	began := time.Now()
	for call := range overloadCalls {
		time.Sleep(time.Until(began.Add(time.Duration(call) * time.Second / offered)))
		calls.Go(func() { t.charge(ctx, session, order{call}) })
	}
	calls.Wait()
	return nil
}
