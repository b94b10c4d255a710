package test

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/stretchr/testify/assert"
)

// A wording is one way for a tool to fail, or for a server to refuse a session.
type wording struct {
	status int
	shape  string
	code   int
	words  string
}

var (
	anyStatus = []int{200, 200, 200, 202, 302, 400, 400, 402, 403, 404, 404, 404, 405, 408, 409, 410, 413, 422, 429, 500, 501, 502, 503, 504, 520}
	anyShape  = []string{"text", "page", "other JSON", "error", "error", "error with a null id", "error as an event"}
	anyCode   = []int{-32000, -32001, -32002, -32600, -32602, -32603}
	anyWords  = []string{
		"", "Session not found", "session not found", "404 page not found", "Bad Request: No valid session ID provided",
		"browser session expired", "Server not initialized", "order 17 not found", "Sitzung unbekannt", "no healthy upstream",
	}
)

func oneOf[T any](g generator, options []T) T { return options[g.IntN(len(options))] }

func (g generator) wording() wording {
	return wording{oneOf(g, anyStatus), oneOf(g, anyShape), oneOf(g, anyCode), oneOf(g, anyWords)}
}

func (w wording) fault() mcptest.Fault {
	switch w.shape {
	case "text":
		return text(w.status, w.words)
	case "page":
		return respond(w.status, "text/html", "<html><h1>"+w.words+"</h1></html>")
	case "other JSON":
		return respond(w.status, mcptest.JSON, fmt.Sprintf(`{"detail":%q}`, w.words))
	case "error":
		return rpcError(w.status, "$id", w.code, w.words)
	case "error with a null id":
		return rpcError(w.status, "null", w.code, w.words)
	}
	return respond(w.status, mcptest.SSE, event(fmt.Sprintf(`{"jsonrpc":"2.0","id":$id,"error":{"code":%d,"message":%q}}`, w.code, w.words)))
}

// isProof reports whether w may be an answer that is, by definition, proof that a request did not run.
func (w wording) isProof() bool { return w.status == 429 && w.shape != "error" }

// raisesDoubt reports whether w is sure to make the transport check the session.
func (w wording) raisesDoubt() bool {
	if w.status/100 == 4 {
		return w.status != 408 && w.status != 429
	}
	isError := strings.HasPrefix(w.shape, "error") && (w.status == 200 || w.status >= 500 && w.shape != "error as an event")
	words := strings.ToLower(w.words)
	return isError && w.code != -32602 && (strings.Contains(words, "session") || strings.Contains(words, "not initialized"))
}

// toolAnswers returns answers of tools that ran. Any may be worded as the loss of a session is.
func (g generator) toolAnswers() (answers []mcptest.Fault) {
	for len(answers) < 20 {
		if w := g.wording(); !w.isProof() {
			answers = append(answers, w.fault().Late())
		}
	}
	return answers
}

// bases are what a transport may sit on.
var bases = map[string]func(*rig){
	"HTTP/1":              func(r *rig) { r.wrap(r.network.Transport()) },
	"HTTP/2":              func(r *rig) { r.wrap(r.network.HTTP2Transport()) },
	"a wrapper of HTTP/1": func(r *rig) { r.wrap(wrapper(r.network.Transport())) },
	"a wrapper of HTTP/2": func(r *rig) { r.newClient(wrapper(r.network.HTTP2Transport())) },
}

// The seed, which is in the subtest's name, fixes the wordings and the faults but not the scheduler.
func TestSimulationOfAnyWording(t *testing.T) {
	const callers, calls = 6, 8
	gatewayFaults := []mcptest.Fault{
		page(429), page(503), page(504).Late(), drop, drop.Late(), cutStream,
		mcptest.Fault(mcptest.RefuseStream).Late(), pass.With("Connection", "close"),
	}
	for seed := range seeds(100) {
		subtest(t, fmt.Sprint("seed=", seed), func(t *testing.T, r *rig) {
			g := newGenerator(seed)
			base, replicas, cookie := oneOf(g, slices.Sorted(maps.Keys(bases))), 1+g.IntN(3), g.pick("", "node")
			loss := g.wording()
			refusal, recognised := loss.fault(), loss.raisesDoubt() && (replicas == 1 || cookie != "")
			if g.IntN(3) == 0 {
				name := oneOf(g, slices.Sorted(maps.Keys(knownRefusals)))
				loss, refusal, recognised = wording{words: name}, knownRefusals[name], true
			}
			t.Logf("%s, %d replicas, cookie %q, a loss worded as %+v", base, replicas, cookie, loss)

			bases[base](r)
			r.balance(replicas, cookie)
			clients := []*client{r.connect(), r.connect().with("Idempotency-Key", "key-1")}
			for _, replica := range r.replicas {
				replica.SetRefusal(refusal)
			}
			tools := mcptest.Random(seed, 0.5, append(g.toolAnswers(), gatewayFaults...)...)
			r.Always("tools/call", func(w http.ResponseWriter, req *mcptest.Request) {
				after(time.Duration(len(req.Body)*7%200)*time.Millisecond, tools)(w, req)
			})
			r.Always(mcptest.Any, after(10*time.Millisecond, mcptest.Random(seed, 0.1, gatewayFaults...)))

			var wg sync.WaitGroup
			for i := range uint64(callers + 1) {
				g := newGenerator(seed<<8 + i)
				wg.Go(func() {
					for n := range calls {
						time.Sleep(time.Duration(g.IntN(1000)) * time.Millisecond)
						switch dice := g.IntN(4); {
						case i < callers && dice == 0:
							assert.NoError(t, oneOf(g, clients).within(10*patience).read().err, "a call hung") //nolint:testifylint // This is not the test's goroutine.
						case i < callers:
							oneOf(g, clients).checkAtMostOnce(fmt.Sprint(i, "/", n))
						case dice == 0:
							oneOf(g, r.replicas).Forget()
						case dice == 1:
							r.network.Down()
							r.forget()
							r.network.Up()
						}
					}
				})
			}
			wg.Wait()

			r.Mend()
			elapse(patience)
			for _, c := range clients {
				c.read() // It finds the loss, and any replica that has the session.
				served := 0
				for range 2 + 2*replicas { // One call may be told of lost state, and others, or their checks, meet the wrong replicas.
					if c.checkAtMostOnce("last") {
						served++
					}
				}
				assert.True(t, served > 0 || !recognised, "the session stayed dead")
			}
			for i := range callers * calls {
				assert.Zero(t, r.takeRuns(fmt.Sprint(i/calls, "/", i%calls)), "it ran after its call had ended")
			}
		})
	}
}

// checkAtMostOnce makes a write, checks that it ran no more often than its reply
// says, and reports whether it succeeded.
func (c *client) checkAtMostOnce(key string) bool {
	c, outcome := c.within(10 * patience).tracked()
	got := c.tool("write", key)
	assert.NoError(c.t, got.err, "a call hung") //nolint:testifylint // This is not the test's goroutine.
	switch runs := c.takeRuns(key); {
	case got.ok():
		assert.Equal(c.t, 1, runs, key)
	case !outcome().MayHaveRun, strings.Contains(got.body, "did not run"), strings.Contains(got.body, `"mayHaveRun":false`):
		assert.Zero(c.t, runs, "%s ran, though its error says otherwise: %s", key, got.body)
	default:
		assert.LessOrEqual(c.t, runs, 1, key)
	}
	return got.ok()
}
