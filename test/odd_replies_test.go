package test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWholeJSONIsDeliveredWhateverFollows(t *testing.T) {
	oneTooLong := asJSON(response7).With("Content-Length", strconv.Itoa(len(response7)+1))
	for name, fault := range map[string]mcptest.Fault{
		"text":                       asJSON(response7 + "\n<!-- node 7 -->"),
		"a brace":                    asJSON(response7 + "}"),
		"a NUL":                      asJSON(response7 + "\x00"),
		"a second copy":              asJSON(response7 + "\n" + response7),
		"another response":           asJSON(response7 + `{"jsonrpc":"2.0","id":7,"result":{"a":2}}`),
		"half a value, and silence":  asJSON(response7 + `{"jsonrpc":`).Then(hang),
		"more than the size limit":   asJSON(response7 + strings.Repeat("x", 1<<17)),
		"a cut":                      asJSON(response7).Then(drop),
		"a missing byte, and a cut":  oneTooLong.Then(drop),
		"a missing byte, and a hang": oneTooLong.Then(hang),
		"spaces that never end": asJSON(response7).Then(func(w http.ResponseWriter, r *mcptest.Request) {
			for r.Context().Err() == nil {
				asJSON(" ").Then(pause(100*time.Millisecond))(w, r)
			}
		}),
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.Next("tools/call", fault)
			got := r.connect().within(time.Minute).post(request("7", "tools/call", "{}"))
			require.NoError(t, got.err)
			assert.JSONEq(t, response7, got.body)
			assert.LessOrEqual(t, got.took, mostDelay)
			assert.Equal(t, 1, r.count("tools/call"))
		}, resilientmcp.WithMaxMessageSize(1<<16))
	}
}

func TestAWholeEventIsDeliveredWhateverFollows(t *testing.T) {
	for name, fault := range map[string]mcptest.Fault{
		"no blank line, and silence": stream("data: " + response7 + "\n").Then(hang),
		"no line end, and silence":   stream("data: " + response7).Then(hang),
		"CRLF, and silence":          stream("event: message\r\ndata: " + response7 + "\r\n").Then(hang),
		"no blank line, and a cut":   stream("data: " + response7 + "\n").Then(drop),
		"after another event":        stream(event(progress) + "id: e1\ndata: " + response7 + "\n").Then(hang),
		"a second copy":              stream(event(response7) + event(response7)).Then(hang),
		"a page":                     stream(event(response7) + "<html>").Then(hang),
		"a missing byte":             stream(event(response7)).With("Content-Length", strconv.Itoa(len(event(response7))+1)).Then(hang),
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.Next("tools/call", fault)
			c := r.connect().within(time.Minute)
			s := c.open(c.request(http.MethodPost, request("7", "tools/call", "{}")))
			require.LessOrEqual(t, s.took, mostDelay)
			elapse(mostDelay - s.took)
			assert.Equal(t, []string{response7}, slices.DeleteFunc(s.got("@this"), func(m string) bool { return m == progress }))
			assert.Zero(t, r.count("GET"))
		})
	}
	subtest(t, "the responses to a batch", func(t *testing.T, r *rig) {
		requests, responses := retypedBatch(2)
		r.Next(http.MethodPost, stream("data: "+responses+"\n").Then(hang))
		got := r.connect().within(time.Minute).post(requests)
		assert.Len(t, got.messages(), 2)
		assert.LessOrEqual(t, got.took, mostDelay)
	})
	subtest(t, "an error with a null id", func(t *testing.T, r *rig) {
		r.Next("tools/call", stream(`data: {"jsonrpc":"2.0","id":null,"error":{"code":1,"message":"no"}}`).Then(hang))
		got := r.connect().within(time.Minute).write()
		assert.Equal(t, "no", got.response().Get("error.message").Str)
		assert.LessOrEqual(t, got.took, mostDelay)
	})
	subtest(t, "but a pause in an event is no end", func(t *testing.T, r *rig) {
		r.Next("tools/call", stream("data: {\"jsonrpc\":\"2.0\",\"id\":$id,\n").Then(after(time.Minute, stream("data: \"result\":{}}\n\n"))))
		assert.Equal(t, time.Minute, r.connect().write().succeeded().took)
	})
}

func TestOddResponsesThatAnSDKAccepts(t *testing.T) {
	for name, tc := range map[string]struct{ method, response, result string }{
		"method first":      {"tools/call", `{"method":"tools/call","jsonrpc":"2.0","id":7,"result":{"method":"m"}}`, `{"method":"m"}`},
		"method between":    {"tools/call", `{"jsonrpc":"2.0","id":7, "method" : "tools/call" ,"result":{}}`, `{}`},
		"method last":       {"tools/call", `{"jsonrpc":"2.0","id":7,"result":{},"method":"tools/call"}`, `{}`},
		"a null method":     {"tools/call", `{"jsonrpc":"2.0","id":7,"method":null,"result":{}}`, `{}`},
		"capitalized keys":  {"tools/call", `{"Jsonrpc":"2.0","Id":7,"Result":{"A":1}}`, `{"A":1}`},
		"upper case keys":   {"tools/call", `{"JSONRPC":"2.0","ID":7,"RESULT":{}}`, `{}`},
		"a ping, no result": {"ping", `{"jsonrpc":"2.0","id":7}`, ""},
	} {
		for shape, fault := range map[string]mcptest.Fault{"JSON": asJSON(tc.response), "SSE": stream(event(tc.response))} {
			subtest(t, name+"/"+shape, func(t *testing.T, r *rig) {
				r.Next(tc.method, fault)
				msgs := r.connect().post(request("7", tc.method, "{}")).messages()
				require.Len(t, msgs, 1)
				var got struct { // as mcp-go reads it
					ID            int
					Method        string
					Result, Error json.RawMessage
				}
				require.NoError(t, json.Unmarshal([]byte(msgs[0].Raw), &got))
				assert.Equal(t, 7, got.ID)
				assert.Empty(t, got.Method, "go-sdk would take it for a request")
				assert.Empty(t, string(got.Error))
				if tc.result != "" {
					assert.JSONEq(t, tc.result, string(got.Result))
				}
				assert.Equal(t, 1, r.count(tc.method))
			})
		}
	}
	subtest(t, "an error that echoes the method", func(t *testing.T, r *rig) {
		r.Next("tools/call", asJSON(`{"jsonrpc":"2.0","id":$id,"method":"tools/call","error":{"code":-1,"message":"no"}}`))
		assert.Equal(t, "no", r.connect().write().response().Get("error.message").Str)
	})
	subtest(t, "an encoding that is only claimed", func(_ *testing.T, r *rig) {
		r.Next("tools/call", pass.With("Content-Encoding", "utf-8"))
		r.connect().write().succeeded()
	})
}

func TestOddStreamsThatAnSDKReads(t *testing.T) {
	for name, events := range map[string]string{
		"two messages in one event":    event(progress + response7),
		"text after the message":       "data: " + response7 + "\ndata: [DONE]\n\n",
		"other JSON on the first line": `{"status":"accepted"}` + "\n\n" + event(response7),
		"a comment in HTML":            "<!-- banner -->\n\n" + event(response7),
		"a request with a bad id":      event(`{"jsonrpc":"2.0","id":{},"method":"ping"}`) + event(response7),
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.Next("tools/call", stream(events))
			assert.JSONEq(t, response7, r.connect().post(request("7", "tools/call", "{}")).response().Raw)
		})
	}
	subtest(t, "a notification with other keys", func(t *testing.T, r *rig) {
		r.Next("tools/call", stream(event(`{"Method":"notifications/progress","params":{"progress":1}}`)+event("$answer")))
		assert.JSONEq(t, progress, r.connect().write().succeeded().messages()[0].Raw)
	})
}

func TestJunkThatClientsSkipDoesNotHurryASlowTool(t *testing.T) {
	const phpNotice = "<br />\n<b>Deprecated</b>: strlen() in <b>mcp.php</b><br />\n\n"
	for name, junk := range map[string]string{
		"PHP's notice":        phpNotice,
		"a log line":          "[info] starting\n\n",
		"other JSON":          `{"status":"accepted"}` + "\n\n",
		"a status for the id": "event: status\n" + event(`{"id":7,"state":"working"}`),
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.Next("tools/call", stream(junk).Then(after(time.Minute, stream(event(response7)))))
			assert.JSONEq(t, response7, r.connect().post(request("7", "tools/call", "{}")).response().Raw)
		})
	}
	subtest(t, "nor keep a reply from being resumed", func(_ *testing.T, r *rig) {
		r.Next("tools/call", stream(phpNotice+"id: e1\ndata:\n\n").Then(drop).Late())
		r.Next("GET", stream(phpNotice).Then(hang), theRest)
		r.connect().writeRunsOnce().succeeded()
	})
	subtest(t, "nor hide a timeout", func(t *testing.T, r *rig) {
		r.Next("tools/call", stream(phpNotice).Then(hang))
		assert.Contains(t, r.connect().write().failed().Get("message").Str, "attempt timeout")
	}, resilientmcp.WithAttemptTimeout(time.Minute))
	subtest(t, "but explains a stream that brings nothing else", func(t *testing.T, r *rig) {
		r.Next("tools/call", stream(phpNotice))
		assert.Contains(t, r.connect().write().failed().Get("message").Str, "HTML")
	})
	subtest(t, "and fails no notification", func(t *testing.T, r *rig) {
		c := r.connect()
		r.Always("notifications/initialized", respond(200, "text/html", phpNotice))
		assert.Zero(t, c.notify("notifications/initialized", "{}").took)
		assert.Empty(t, r.observed(resilientmcp.EventNotificationLost))
	})
}

func TestTheResponseOutranksAnErrorUnderAnotherID(t *testing.T) {
	test(t, func(_ *testing.T, r *rig) {
		r.Next("tools/call", stream(event(`{"jsonrpc":"2.0","id":999,"error":{"code":-32800,"message":"cancelled"}}`)+event("$answer")))
		r.connect().write().succeeded()
	})
}

// retypedBatch returns a batch of n pings, and its responses in reverse, with their ids as strings.
func retypedBatch(n int) (requests, responses string) {
	var asked, answered []string
	for i := range n {
		asked = append(asked, request(strconv.Itoa(i), "ping", "{}"))
		answered = append(answered, fmt.Sprintf(`{"jsonrpc":"2.0","id":"%d","result":{"n":%[1]d}}`, n-1-i))
	}
	return "[" + strings.Join(asked, ",") + "]", "[" + strings.Join(answered, ",") + "]"
}

func TestTheLargestBatchMayHaveItsIDsRetyped(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		requests, responses := retypedBatch(1000)
		r.Next(http.MethodPost, asJSON(responses))
		msgs := r.connect().post(requests).messages()
		require.Len(t, msgs, 1000)
		for _, m := range msgs {
			require.Equal(t, m.Get("result.n").Raw, m.Get("id").Raw)
		}
	})
}

// The time for each message should not grow with the batch.
func BenchmarkABatchWithRetypedIDs(b *testing.B) {
	for _, n := range []int{100, 1000} {
		b.Run(strconv.Itoa(n), func(b *testing.B) {
			requests, responses := retypedBatch(n)
			client := resilientmcp.NewClient(roundTripperFunc(func(req *http.Request) (*http.Response, error) {
				return madeUp(mcptest.JSON, io.NopCloser(strings.NewReader(responses))), req.Body.Close()
			}))
			for b.Loop() {
				resp, err := client.Post(endpoint, mcptest.JSON, strings.NewReader(requests))
				require.NoError(b, err)
				_, err = io.Copy(io.Discard, resp.Body)
				require.NoError(b, errors.Join(err, resp.Body.Close()))
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*n), "ns/message")
		})
	}
}
