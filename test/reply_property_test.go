package test

import (
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// A generator makes healthy replies to a request with id 1.
type generator struct{ *rand.Rand }

func newGenerator(seed uint64) generator {
	return generator{rand.New(rand.NewPCG(seed, 0))}
}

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

func (r *rig) replyWith(contentType string, body io.ReadCloser) reply {
	r.setBase(func(*http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {contentType}}, Body: body, ContentLength: -1}, nil
	})
	return r.client().write()
}

func TestAnyHealthyReplyArrivesByteForByte(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		for seed := range uint64(1000) {
			g := newGenerator(seed)
			contentType, body, _ := g.reply()
			got := r.replyWith(contentType, g.chunks(body, io.EOF))
			require.NoError(t, got.err, "seed %d", seed)
			require.Equal(t, body, got.body, "seed %d", seed)
		}
	})
}

func TestAnyCutGivesWholeEventsAndOneResponse(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		for seed := range uint64(40) {
			g := newGenerator(seed)
			contentType, body, sent := g.reply()
			for cut := 0; cut <= len(body); cut += 1 + len(body)/300 {
				for _, end := range []error{io.EOF, io.ErrUnexpectedEOF} {
					where := fmt.Sprintf("seed %d, cut at %d by %v", seed, cut, end)
					got := r.replyWith(contentType, g.chunks(body[:cut], end))
					require.NoError(t, got.err, where)
					msgs := got.messages()
					require.NotEmpty(t, msgs, where)
					for i, m := range msgs[:len(msgs)-1] {
						require.Equal(t, sent[i], m.Raw, where)
					}
					last := strings.TrimSpace(msgs[len(msgs)-1].Raw)
					require.Equal(t, "1", gjson.Get(last, "id").Raw, where)
					if last != sent[len(sent)-1] {
						require.EqualValues(t, resilientmcp.CodeTransportFailure, gjson.Get(last, "error.code").Int(), where)
						require.Less(t, cut, len(body), where)
					}
				}
			}
		}
	})
}
