package test

import (
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/mcptest"
)

// seeds returns how many a simulation tries, which is fewer in a short run.
func seeds(all uint64) uint64 {
	if testing.Short() {
		return all / 4
	}
	return all
}

// A generator makes, from a seed, healthy replies to a request with id 1, streams, and the wordings of failures.
type generator struct{ *rand.Rand }

func newGenerator(seed uint64) generator {
	return generator{rand.New(rand.NewPCG(seed, 0))}
}

func oneOf[T any](g generator, options []T) T { return options[g.IntN(len(options))] }

func (g generator) pick(options ...string) string { return options[g.IntN(len(options))] }

func (g generator) value(depth int) string {
	switch g.IntN(min(depth, 1)*2 + 2) {
	case 0:
		return g.pick("null", "true", "-1.5e3", "0", "{}", "[]")
	case 1:
		text, _ := json.Marshal(strings.Repeat(g.pick(`"id":2`, `\`, "}", "\n\n", "é", "data: "), g.IntN(1<<g.IntN(10))))
		return string(text)
	case 2:
		return "[" + g.value(depth-1) + ", " + g.value(depth-1) + "]"
	}
	return g.object(`"id":`+g.value(depth-1), `"result":`+g.value(depth-1))
}

func (g generator) object(members ...string) string {
	g.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
	return "{" + strings.Join(members, g.pick(",", " , ")) + "}"
}

func (g generator) response() string {
	return g.object(`"jsonrpc":"2.0"`, `"id":1`, g.pick(`"result":`+g.value(3), `"error":{"code":-1,"message":"m"}`))
}

// reply returns a body and the messages in it.
func (g generator) reply() (contentType, body string, msgs []string) {
	if g.IntN(3) == 0 {
		response := g.response()
		return mcptest.JSON, response + g.pick("", "\n"), []string{response}
	}
	for range g.IntN(4) {
		msgs = append(msgs, g.object(`"jsonrpc":"2.0"`, `"method":"m"`, g.pick(`"id":1`, `"params":`+g.value(2))))
	}
	msgs = append(msgs, g.response())
	end := g.pick("\n", "\r\n")
	for _, msg := range msgs {
		body += g.pick("", ": ping"+end, ": ping"+end+end, "event: message"+end, "event: ping"+end+"data: 1"+end+end)
		body += "data:" + g.pick("", " ") + msg + end + end
	}
	return mcptest.SSE, body, msgs
}

// chunks returns a body that comes in pieces of random sizes, and ends in err.
func (g generator) chunks(body string, err error) io.ReadCloser {
	r, w := io.Pipe()
	sizes := newGenerator(g.Uint64())
	go func() {
		for most := 1 << sizes.IntN(12); body != ""; {
			n := min(1+sizes.IntN(most), len(body))
			_, _ = io.WriteString(w, body[:n])
			body = body[n:]
		}
		w.CloseWithError(err)
	}()
	return r
}

// numbered returns the messages as events with ids, in a style that the seed picks.
func (g generator) numbered(messages ...string) (events storedEvents) {
	end := g.pick("\n", "\r\n")
	for i, message := range messages {
		lines := []string{"id: " + strconv.Itoa(i), "data: " + message, g.pick("event: message", ": note")}
		g.Shuffle(len(lines), func(i, j int) { lines[i], lines[j] = lines[j], lines[i] })
		events = append(events, strings.Join(lines, end)+end+end)
	}
	return events
}

func (g generator) wording() wording {
	return wording{oneOf(g, anyStatus), oneOf(g, anyShape), oneOf(g, anyCode), oneOf(g, anyWords)}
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

// A storedEvents is a stream that a server can replay from any event id.
type storedEvents []string

// serve sends the first event whole, and the others up to a cut. A resume gets all after its id.
func (events storedEvents) serve(cut int, end mcptest.Fault) mcptest.Fault {
	return func(w http.ResponseWriter, r *mcptest.Request) {
		if last, err := strconv.Atoi(r.Header.Get("Last-Event-ID")); err == nil {
			stream(strings.Join(events[last+1:], "")).Then(pause(time.Minute))(w, r)
		} else {
			stream(events[0]+strings.Join(events[1:], "")[:cut]).Then(end)(w, r)
		}
	}
}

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
