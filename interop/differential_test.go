//go:build !oldsdks

package interop

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/tidwall/gjson"

	"github.com/resilientmcp/resilientmcp/internal/mcptest"
)

// These tests check that whatever reply works under a bare SDK works wrapped, with
// the same result and at most slack later.
const slack = 500 * time.Millisecond

var (
	seed    = flag.Uint64("seed", 1, "the seed of TestGeneratedReplies")
	replies = flag.Int("replies", 300, "how many replies TestGeneratedReplies tries under each SDK")
)

func TestEachQuirk(t *testing.T) {
	t.Parallel()
	for _, q := range slices.Concat(aspects...) {
		worked := false
		for _, stream := range []bool{false, true} {
			c := trial{target{legacy, cmp.Or(q.method, "tools/call")}, stream, []quirk{q}}
			if !q.fits(c.method, stream) {
				continue
			}
			for _, sdk := range sdks {
				worked = c.check(t, sdk) || worked
			}
		}
		assert.True(t, worked, "no bare SDK accepts %s, so it tests nothing", q.name)
	}
}

func TestGeneratedReplies(t *testing.T) {
	t.Parallel()
	for _, sdk := range sdks {
		t.Run(sdk.name, func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(*seed, 0))
			worked := 0
			for range *replies {
				if generate(random).check(t, sdk) {
					worked++
				}
			}
			t.Logf("%d of %d replies work bare", worked, *replies)
			assert.Greater(t, worked, *replies/3, "too few replies were compared")
		})
	}
}

// A target is the request that gets the odd reply.
type target struct {
	protocol protocol
	method   string // GET stands for the listening stream
}

var targets = []target{
	{legacy, "tools/call"}, {modern, "tools/call"},
	{legacy, "tools/list"}, {modern, "tools/list"},
	{legacy, "initialize"}, {modern, "server/discover"},
	{legacy, "ping"},
	{legacy, "notifications/initialized"},
	{legacy, http.MethodGet},
}

// A trial is one odd reply to one request.
type trial struct {
	target
	stream bool
	quirks []quirk
}

// generate returns a trial with quirks in up to five aspects.
func generate(random *rand.Rand) trial {
	c := trial{target: targets[random.IntN(len(targets))]}
	c.stream = random.IntN(2) == 0 || c.method == http.MethodGet
	chosen := random.Perm(len(aspects))[:1+random.IntN(5)]
	slices.Sort(chosen)
	for _, aspect := range chosen {
		fitting := slices.DeleteFunc(slices.Clone(aspects[aspect]), func(q quirk) bool { return !q.fits(c.method, c.stream) })
		if len(fitting) > 0 {
			c.quirks = append(c.quirks, fitting[random.IntN(len(fitting))])
		}
	}
	return c
}

// check fails the test if the SDK fares worse wrapped than bare, and names the
// fewest quirks that make it so. It reports whether the reply works bare.
func (c trial) check(t *testing.T, sdk sdk) (worksBare bool) {
	t.Helper()
	worksBare, harm := c.compare(t, sdk)
	if harm == "" {
		return worksBare
	}
	for i := len(c.quirks) - 1; i >= 0; i-- {
		simpler := c
		simpler.quirks = slices.Delete(slices.Clone(c.quirks), i, i+1)
		if _, stillHarm := simpler.compare(t, sdk); stillHarm != "" {
			c, harm = simpler, stillHarm
		}
	}
	var names []string
	for _, q := range c.quirks {
		names = append(names, q.name)
	}
	t.Errorf("%s, %s %s: %s\n%s", sdk.name, c.protocol, c.method, strings.Join(names, " + "), harm)
	return true
}

// compare plays the trial bare, and if that works, wrapped. harm describes what is
// worse wrapped, and is empty if nothing is.
func (c trial) compare(t *testing.T, sdk sdk) (worksBare bool, harm string) {
	bare := c.play(t, sdk, rig.bare)
	if bare.err != nil || strings.Contains(bare.result, "decoy") {
		return false, ""
	}
	wrapped := c.play(t, sdk, func(r rig) *http.Client { return r.wrapped() })
	switch {
	case wrapped.err != nil:
		harm = fmt.Sprintf("it gives %q bare, and fails wrapped: %v", bare.result, wrapped.err)
	case wrapped.result != bare.result:
		harm = fmt.Sprintf("it gives %q bare, and %q wrapped", bare.result, wrapped.result)
	case wrapped.took > bare.took+slack:
		harm = fmt.Sprintf("it takes %v bare, and %v wrapped", bare.took, wrapped.took)
	case wrapped.runs != bare.runs:
		harm = fmt.Sprintf("the tool runs %d times bare, and %d wrapped", bare.runs, wrapped.runs)
	case bare.sawProgress && !wrapped.sawProgress:
		harm = "progress is heard only bare"
	case bare.nextErr == nil && wrapped.nextErr != nil:
		harm = fmt.Sprintf("the next call fails only wrapped: %v", wrapped.nextErr)
	default:
		return true, ""
	}
	return true, fmt.Sprintf("%s\n%.1000q", harm, wrapped.wire)
}

// An experience is what a user makes of a trial.
type experience struct {
	result      string // a JSON-RPC error of the server's is a result too
	err         error
	took        time.Duration
	runs        int
	sawProgress bool
	nextErr     error  // of a call that follows, and gets a healthy reply
	wire        string // the odd reply
}

// callKey is the argument of the call that gets the odd reply.
const callKey = "odd"

func (c trial) play(t *testing.T, sdk sdk, client func(rig) *http.Client) (x experience) {
	withRig(t, sdk, c.protocol, func(t *testing.T, r rig) {
		var wire atomic.Value
		r.Always(c.method, c.fault(t, &wire)) // so that no resend gets round it

		// An SDK that is still waiting by then has hung.
		var giveUp context.CancelFunc
		r.ctx, giveUp = context.WithCancel(r.ctx)
		defer giveUp()
		timer := time.AfterFunc(lingering/2, giveUp)

		start := time.Now()
		x.result, x.err = c.ask(r, client(r))
		x.took = time.Since(start)
		timer.Stop()
		if x.err != nil && isRefusal(x.err) {
			x.result, x.err = refusal, nil
		}

		synctest.Wait()
		x.wire, _ = wire.Load().(string)
		x.runs = r.count(callKey)
		for len(r.heard) > 0 {
			x.sawProgress = <-r.heard == "progress 1" || x.sawProgress
		}
		if x.err == nil && r.session != nil {
			r.Mend()
			x.nextErr = r.work().err
		}
	})
	return x
}

// isRefusal reports whether the SDK has understood the server's error. mcp-go also
// quotes bodies that it has not understood.
func isRefusal(err error) bool {
	return strings.Contains(err.Error(), refusal) && !strings.Contains(err.Error(), "{")
}

// ask connects, makes the trial's request, and returns its result as text.
func (c trial) ask(r rig, client *http.Client) (string, error) {
	s, err := r.sdk.connect(r.ctx, r.url, r.expects, client, r.heard)
	if err != nil {
		return "", err
	}
	r.t.Cleanup(func() { _ = s.Close() })
	r.session = s

	switch c.method {
	case "tools/call":
		return s.call(r.ctx, "work", arguments{Key: callKey})
	case "tools/list":
		tools, err := s.list(r.ctx)
		return strings.Join(tools, " "), err
	case "ping":
		return "", s.ping(r.ctx)
	case http.MethodGet:
		if !r.heard.await(r.ctx, "updated test://odd") {
			return "", r.ctx.Err()
		}
		return "heard", nil
	}
	if c.protocol == modern && s.version() != string(modern) {
		return "", fmt.Errorf("fell back to %s", s.version())
	}
	return s.version(), nil
}

// fault lets the server do the work, and sends the odd reply in place of its own.
// It stores the reply's bytes in wire.
func (c trial) fault(t *testing.T, wire *atomic.Value) mcptest.Fault {
	return func(w http.ResponseWriter, req *mcptest.Request) {
		members := []member{{"jsonrpc", `"2.0"`}, {"id", "$id"}, {"result", "$result"}}
		result := "{}"
		if c.method == http.MethodGet {
			members = []member{{"jsonrpc", `"2.0"`}, {"method", `"notifications/resources/updated"`}, {"params", `{"uri":"test://odd"}`}}
		} else {
			result = cmp.Or(gjson.Get(req.Answer(w), "result").Raw, result)
		}

		reply := newReply(c.stream, members)
		if id := w.Header().Get("Mcp-Session-Id"); id != "" {
			reply.headers = append(reply.headers, "Mcp-Session-Id: "+id)
		}
		for _, q := range c.quirks {
			q.apply(reply)
		}
		decoy := strings.NewReplacer(`"`+callKey+`"`, `"decoy"`, `"work"`, `"decoy"`).Replace(result)
		head, rest := reply.render(strings.NewReplacer("$id", cmp.Or(req.ID, "0"), "$method", c.method, "$result", result, "$decoy", decoy))
		wire.Store(head + rest)

		conn, _, err := http.NewResponseController(w).Hijack()
		if assert.NoError(t, err) {
			reply.send(conn, head, rest)
		}
	}
}
