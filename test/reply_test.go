package test

import (
	"compress/gzip"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const bom = "\xef\xbb\xbf"

func TestRepliesWithOneReadingAreRepaired(t *testing.T) {
	for name, fault := range map[string]mcptest.Fault{
		"JSON as text":       respond(200, "text/plain", "$answer"),
		"JSON as HTML":       respond(200, "text/html", "\r\n $answer"),
		"JSON with no type":  respond(200, "", "$answer"),
		"JSON as SSE":        stream("$answer"),
		"SSE as JSON":        asJSON("event: message\n" + event("$answer")),
		"SSE with no type":   respond(200, "", ": hi\n\n"+event("$answer")),
		"BOM":                asJSON(bom + "$answer"),
		"id as a string":     asJSON(`{"jsonrpc":"2.0","id":"$id","result":{}}`),
		"id as a float":      stream(event(`{"jsonrpc":"2.0","id":$id.0,"result":{}}`)),
		"no version":         asJSON(`{"id":$id,"result":{}}`),
		"array":              asJSON("[$answer]"),
		"junk events":        stream(event("ping") + event(`{"a":1}`) + event("[DONE]") + event("$answer")),
		"another's result":   stream(event(`{"jsonrpc":"2.0","id":99,"result":{}}`) + event("$answer")),
		"another event name": stream("event: result\n" + event("$answer")),
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.Next("tools/call", fault)
			assert.Len(t, r.connect().write().succeeded().messages(), 1)
			assert.Equal(t, 1, r.count("tools/call"))
			assert.Len(t, r.observed(resilientmcp.EventRepair), 1)

			r.Next("initialize", fault)
			r.client().initialize().succeeded()
			assert.Equal(t, 2, r.count("initialize"))
		})
	}
}

func TestRepliesAsRealServersSendThem(t *testing.T) {
	gzipped := func(w http.ResponseWriter, r *mcptest.Request) {
		w.Header().Set("Content-Type", mcptest.JSON)
		w.Header().Set("Content-Encoding", "gzip")
		z := gzip.NewWriter(w)
		_, _ = io.WriteString(z, r.Answer(w))
		z.Close()
	}
	for name, fault := range map[string]mcptest.Fault{
		"upper case":     respond(200, "Application/JSON; Charset=UTF-8", "$answer"),
		"upper case SSE": respond(200, "TEXT/EVENT-STREAM", event("$answer")),
		"201":            respond(201, mcptest.JSON, "$answer"),
		"id last":        asJSON(`{"result":{"id":99},"error":null,"jsonrpc":"2.0","id":$id}`),
		"CRLF":           stream("event: message\r\ndata: $answer\r\n\r\n"),
		"CR":             stream("event: message\rdata:$answer\r\r"),
		"BOM":            stream(bom + event("$answer")),
		"several lines":  stream("data: {\"jsonrpc\":\"2.0\",\ndata: \"id\":$id,\"result\":{}}\n\n"),
		"no blank line":  stream("data: $answer"),
		"priming event":  stream("id: 1\ndata: \n\n" + event("$answer")),
		"answered twice": stream(event("$answer") + event("$answer")),
		"cut afterwards": stream(event("$answer") + "data: {").Then(drop),
		"gzip":           gzipped,
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.Next("tools/call", fault)
			r.connect().with("Accept-Encoding", "gzip, br").write().succeeded()
			assert.Equal(t, 1, r.count("tools/call"))
		})
	}
}

func TestAnErrorUnderAnotherIDIsTheRequests(t *testing.T) {
	for _, id := range []string{"null", `"server-error"`} {
		body := `{"jsonrpc":"2.0","id":` + id + `,"error":{"code":-32700,"message":"no"}}`
		subtest(t, id, func(t *testing.T, r *rig) {
			r.Next("tools/call", asJSON(body), stream(event(body)))
			c := r.connect()
			for range 2 {
				assert.EqualValues(t, -32700, c.write().response().Get("error.code").Int())
			}
		})
	}
}

func TestRepliesWithNoReadingFail(t *testing.T) {
	const foreign = `{"jsonrpc":"2.0","id":99,"result":{}}`
	deep := `{"jsonrpc":"2.0","id":$id,"result":` + strings.Repeat("[", 2000) + strings.Repeat("]", 2000) + "}"
	large := `{"jsonrpc":"2.0","id":$id,"result":"` + strings.Repeat("x", 1<<17)
	for name, tc := range map[string]struct {
		fault mcptest.Fault
		cause string
	}{
		"HTML":                 {page(200), "the server sent HTML with status 200"},
		"HTML as SSE":          {stream("<html>" + mcptest.Secret).Then(hang), "HTML"},
		"text":                 {respond(200, "text/plain", mcptest.Secret), "neither JSON nor SSE"},
		"empty":                {asJSON(""), "an empty body"},
		"202":                  {respond(202, "", ""), "no response with status 202"},
		"204":                  {respond(204, "", ""), "no response with status 204"},
		"invalid JSON":         {asJSON(`{"jsonrpc":"2.0","id":$id,"result":{"a":tru}}`), "invalid JSON"},
		"cut JSON":             {asJSON(`{"jsonrpc":"2.0","id":$id,"res`).Then(drop), "cut short"},
		"other JSON":           {asJSON(`{"status":"` + mcptest.Secret + `"}`), "not JSON-RPC"},
		"no result":            {asJSON(`{"jsonrpc":"2.0","id":$id}`), "not JSON-RPC"},
		"malformed error":      {asJSON(`{"jsonrpc":"2.0","id":$id,"error":"` + mcptest.Secret + `"}`), "malformed"},
		"foreign result":       {asJSON(foreign), "a result for another request"},
		"foreign, then idle":   {stream(event(foreign)).Then(hang), "a result for another request"},
		"ended stream":         {stream(event(progress)), "ended without the response"},
		"cut stream":           {cutStream, "cut short"},
		"deep JSON":            {asJSON(deep), "limit of 1000 levels"},
		"deep event":           {stream(event(deep)).Then(hang), "limit of 1000 levels"},
		"endless JSON":         {asJSON(large).Then(hang), "limit of 65536 bytes"},
		"endless event":        {stream("data: " + large).Then(hang), "limit of 65536 bytes"},
		"a declared huge size": {asJSON("{").With("Content-Length", "1000000000000").Then(hang), "limit of 65536 bytes"},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.Next("tools/call", tc.fault)
			c := r.connect()
			e := c.write().failed()
			assert.Contains(t, e.Get("message").Str, tc.cause)
			assert.True(t, e.Get("data.mayHaveRun").Bool())
			assert.Equal(t, 1, r.count("tools/call"))
			c.write().succeeded()
		}, resilientmcp.WithMaxMessageSize(1<<16))
	}
}

func TestEventsArriveAsTheyAreSent(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		question := request("7", "sampling/createMessage", "{}")
		r.Next("tools/call", stream(event(progress)+event(question)+"data: {").Then(after(time.Hour, stream(`"jsonrpc":"2.0","id":7,"result":{}}`+"\n\n"))))
		c := r.connect()
		s := c.open(c.request(http.MethodPost, request("7", "tools/call", "{}")))
		assert.Zero(t, s.took)
		assert.Equal(t, []string{progress, question}, s.got("@this"))
		elapse(time.Hour)
		assert.Equal(t, []string{"", "", "{}"}, s.got("result"))
	})
}

func TestClosingAStreamEndsItsWork(t *testing.T) {
	for name, fault := range map[string]mcptest.Fault{
		"in a read":   stream(event(progress)).Then(hang),
		"in a wait":   stream("id: 1\nretry: 9000\n" + event(progress)).Then(drop),
		"in a resend": stream(event(progress)).Then(drop),
		"in a resume": stream("id: 1\n" + event(progress)).Then(drop),
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			c := r.connect()
			r.Next("tools/list", fault)
			r.Always(mcptest.Any, hang)
			s := c.open(c.request(http.MethodPost, request("7", "tools/list", "{}")))
			elapse(time.Second)
			require.NoError(t, s.Close())
			assert.False(t, s.isOpen())
			assert.Empty(t, transportGoroutines())
			assert.Error(t, r.last(mcptest.Any).Context().Err())
		})
	}
}

func TestAPageDoesNotAcknowledgeANotification(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		r.Next("notifications/initialized", page(200))
		c := r.connect()
		assert.True(t, r.server.Sessions()[0].Initialized)

		r.Next("notifications/progress", respond(200, "text/html", "OK"))
		assert.Equal(t, "OK", c.notify("notifications/progress", "{}").body)
	})
}

func TestTheIdentityEncodingIsNone(t *testing.T) {
	test(t, func(_ *testing.T, r *rig) {
		r.Next("tools/list", page(503), pass.With("Content-Encoding", "identity"))
		r.connect().with("Accept-Encoding", "identity").list().succeeded()
	})
}

func TestWholeJSONIsNotHeldByABodyThatStaysOpen(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		r.Next("tools/call", asJSON("$answer").Then(hang))
		assert.Less(t, r.connect().write().succeeded().took, time.Second)
	})
}

func TestAClientThatLeavesOnceItHasItsAnswerKeepsTheConnection(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		r.Always("tools/call", stream(event(response7)).Then(pause(10*time.Millisecond)))
		c := r.connect()
		for range 3 {
			ctx, cancel := context.WithCancel(t.Context())
			resp, err := r.http.Do(c.in(ctx).request(http.MethodPost, request("7", "tools/call", "{}")))
			require.NoError(t, err)
			_, err = io.ReadFull(resp.Body, make([]byte, len(event(response7))))
			require.NoError(t, errors.Join(err, resp.Body.Close()))
			cancel()
			elapse(time.Second)
		}
		assert.Equal(t, 1, r.network.Dials())
	})
}
