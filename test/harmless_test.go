package test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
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

func TestAGetBodyThatRewindsAFile(t *testing.T) {
	pad := strings.Repeat("x", 1<<18)
	for name, body := range map[string]string{
		"small JSON":     `{"hello":"world"}`,
		"large JSON":     `{"file":"` + pad + `"}`,
		"an array":       `[{"file":"` + pad + `"}]`,
		"other JSON-RPC": request("1", "eth_call", `["`+pad+`"]`),
		"small MCP":      request("1", "tools/call", "{}"),
		"large MCP":      request("1", "tools/call", `{"name":"write","pad":"`+pad+`"}`),
	} {
		for mode, length := range map[string]int{"with a length": len(body), "chunked": -1} {
			subtest(t, name+"/"+mode, func(t *testing.T, r *rig) {
				file := bytes.NewReader([]byte(body))
				req := r.client().with("Accept", "").request(http.MethodPost, "")
				req.Body, req.ContentLength = io.NopCloser(file), int64(length)
				req.GetBody = func() (io.ReadCloser, error) {
					_, err := file.Seek(0, io.SeekStart)
					return io.NopCloser(file), err
				}
				require.NoError(t, r.do(req).err)
				assert.Len(t, r.last(mcptest.Any).Body, len(body))
				assert.True(t, body == r.last(mcptest.Any).Body) //nolint:testifylint // A diff would be huge.
			})
		}
	}
}

func TestAJSONBodyMayBeADuplexStream(t *testing.T) {
	for name, first := range map[string]string{
		"that waits for the server": "",
		"after one value":           `{"hello":1}` + "\n",
		"after half a value":        `{"rows":[1,`,
		"after other JSON-RPC":      request("1", "eth_subscribe", "[]") + "\n",
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.setBase(func(req *http.Request) (*http.Response, error) { return madeUp(mcptest.JSON, req.Body), nil }) // an echo
			body, upload := io.Pipe()
			defer upload.Close()
			go func() {
				if first != "" {
					_, _ = io.WriteString(upload, first)
				}
				time.Sleep(10 * time.Second)
				_, _ = io.WriteString(upload, "the rest")
				upload.Close()
			}()

			req := r.client().with("Accept", "").request(http.MethodPost, "")
			req.Body, req.GetBody, req.ContentLength = body, nil, -1
			begin := time.Now()
			resp, err := r.http.Do(req)
			require.NoError(t, err)
			assert.LessOrEqual(t, time.Since(begin), mostDelay)
			echo, err := io.ReadAll(resp.Body)
			require.NoError(t, err)
			assert.Equal(t, first+"the rest", string(echo))
			require.NoError(t, resp.Body.Close())
		})
	}
}

// slowReader pauses before each read.
type slowReader struct {
	io.Reader
	pause time.Duration
}

func (s slowReader) Read(p []byte) (int, error) {
	time.Sleep(s.pause)
	return s.Reader.Read(p[:min(len(p), 64)])
}

func TestATimeoutDoesNotCountASlowClient(t *testing.T) {
	tick := after(100*time.Millisecond, stream(event(progress)))
	answer := after(100*time.Millisecond, stream(event(response7)))
	for name, tc := range map[string]struct{ post, get mcptest.Fault }{
		"JSON":                   {asJSON(response7), nil},
		"a stream":               {tick.Then(tick).Then(tick).Then(answer), nil},
		"a resumed stream":       {cutAfterID, tick.Then(tick).Then(tick).Then(answer)},
		"after a wrong response": {stream(event(`{"jsonrpc":"2.0","id":99,"result":{}}`)).Then(tick).Then(tick).Then(answer), nil},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.Next("tools/call", tc.post)
			r.Next("GET", tc.get)
			resp, err := r.http.Do(r.connect().request(http.MethodPost, request("7", "tools/call", "{}")))
			require.NoError(t, err)
			defer resp.Body.Close()
			body, err := io.ReadAll(slowReader{resp.Body, time.Hour})
			require.NoError(t, err)
			assert.Contains(t, string(body), response7)
			assert.LessOrEqual(t, r.count("GET"), 1)
		}, resilientmcp.WithAttemptTimeout(time.Second))
	}
}

func TestAnEndpointInUseIsNeverEvicted(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		network := r.network.Transport()
		r.setBase(func(req *http.Request) (*http.Response, error) {
			if req.URL.Path != "/other" {
				return network.RoundTrip(req)
			}
			w := httptest.NewRecorder()
			_, _ = w.WriteString(`{"jsonrpc":"2.0","id":1,"result":{}}`)
			return w.Result(), req.Body.Close()
		})
		inSession := r.client().at(origin + "/a").connect()
		subscriber, caller := r.client().stateless().at(origin+"/b"), r.client().stateless().at(origin+"/c")
		subscriber.discover().succeeded()
		caller.discover().succeeded()
		r.Next("subscriptions/listen", subscribed("a").Then(hang))
		subscriber.subscribe()

		for i := range 17_000 {
			require.Equal(t, 200, r.client().at(origin+"/other?n="+strconv.Itoa(i)).discover().status)
			if i%5000 == 0 {
				caller.list().succeeded()
			}
		}

		r.Always(mcptest.Any, page(405))
		for _, c := range []*client{inSession, subscriber, caller} {
			c.write().failed()
		}
		assert.True(t, inSession.listen().isOpen())
	})
}

func TestTransportsCanBeStacked(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		r.wrap(resilientmcp.NewTransport(r.network.Transport()))
		c := r.connect()
		s := c.listen()

		r.Next("tools/call", page(504).Late(), cutStream)
		c.writeRunsOnce().failed()
		c.writeRunsOnce().failed()
		r.Next("resources/read", page(502))
		c.read().succeeded()

		r.restart()
		c.writeRunsOnce().succeeded()
		assert.Equal(t, 2, r.count("initialize"))
		r.server.Push(news("a"))
		elapse(time.Minute)
		assert.Equal(t, []string{"notifications/tools/list_changed", "a"}, s.got("method"))

		r.Always("resources/read", page(503))
		got := c.read()
		got.failed()
		assert.Less(t, got.took, 10*time.Second, "their resends do not multiply")
	}, resilientmcp.WithStatelessTools())
}

func TestATransportCanBeTheDefault(t *testing.T) {
	for name, client := range map[string]func() *http.Client{
		"a plain client": func() *http.Client { return new(http.Client) },
		"a wrapped one":  func() *http.Client { return resilientmcp.WrapClient(nil) },
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			original := http.DefaultTransport
			defer func() { http.DefaultTransport = original }()
			http.DefaultTransport = r.network.Transport()
			http.DefaultTransport = resilientmcp.NewTransport(nil)

			r.http = client()
			r.Next("resources/read", page(502))
			r.connect().read().succeeded()
			r.http.CloseIdleConnections()
			assert.NotNil(t, resilientmcp.NewBaseTransport().DialContext)
			assert.NotNil(t, resilientmcp.NewOAuthClient(nil).Transport)
		})
	}
}

func TestABaseThatBreaksItsContract(t *testing.T) {
	for name, resp := range map[string]func() *http.Response{
		"no response and no error": func() *http.Response { return nil },
		"a 200 with no body":       func() *http.Response { return &http.Response{StatusCode: http.StatusOK} },
		"a 500 with no body":       func() *http.Response { return &http.Response{StatusCode: http.StatusInternalServerError} },
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			broken := false
			network := r.network.Transport()
			r.setBase(func(req *http.Request) (*http.Response, error) {
				if broken {
					return resp(), nil
				}
				return network.RoundTrip(req)
			})
			c := r.connect()
			broken = true
			for _, got := range []reply{c.write(), c.read(), r.client().initialize(), c.within(time.Minute).call("subscriptions/listen", "{}")} {
				assert.False(t, got.ok())
			}
			assert.NotPanics(t, func() {
				c.notify("notifications/progress", "{}")
				r.form("grant_type=refresh_token")
				r.do(c.within(time.Minute).with("Accept", mcptest.SSE).request(http.MethodGet, ""))
				c.delete()
			})
		})
	}
}

func TestErrorsNameTheTrueCause(t *testing.T) {
	for encoding, body := range map[string]string{"gzip": "$answer", "br": "\x1b\x03\x00\xf8\x25"} {
		subtest(t, "a body that is not in "+encoding, func(t *testing.T, r *rig) {
			r.Next("tools/call", asJSON(body).With("Content-Encoding", encoding))
			assert.Contains(t, r.connect().write().failed().Get("message").Str, "Content-Encoding")
		})
	}
	for name, fault := range map[string]mcptest.Fault{"as SSE": stream("\x1b\x2a\x00\xf8"), "that starts like JSON": asJSON("[\x2a\x00\xf8")} {
		subtest(t, "a compressed body "+name, func(t *testing.T, r *rig) {
			r.Next("tools/call", fault.With("Content-Encoding", "br"))
			assert.Contains(t, r.connect().write().failed().Get("message").Str, "Content-Encoding that was not asked for (br)")
		})
	}
	subtest(t, "the origin of a refused redirect", func(t *testing.T, r *rig) {
		r.newClient(r.network.Transport())
		r.Always("/mcp", respond(307, "", "").With("Location", "https://login.test:8443/sso?ticket="+mcptest.Secret))
		var outer *url.Error
		require.ErrorAs(t, r.client().list().err, &outer)
		assert.Contains(t, outer.Err.Error(), "https://login.test:8443")
		assert.NotContains(t, outer.Err.Error(), mcptest.Secret)
	})
}

func TestASecretIsRedactedHoweverJSONEscapesIt(t *testing.T) {
	const token = "abc/def+ghi<jkl"
	for name, escaped := range map[string]string{
		"as PHP does": `abc\/def+ghi<jkl`,
		"as Go does":  `abc/def+ghi\u003cjkl`,
		"as C# does":  `abc/def\u002Bghi\u003Cjkl`,
		"a letter":    `\u0061bc/def+ghi<jkl`,
	} {
		quoted := `"bad ` + escaped + `"`
		own := `{"jsonrpc":"2.0","id":$id,"error":{"code":-1,"message":` + quoted + `,"data":{` + quoted + `:[` + quoted + `,1.50]}}}`
		subtest(t, name, func(t *testing.T, r *rig) {
			r.Next("tools/call", respond(422, mcptest.JSON, own), respond(500, mcptest.JSON, own))
			c := r.connect().with("Authorization", "Bearer "+token)
			const want = `{"code":-1,"message":"bad [redacted]","data":{"bad [redacted]":["bad [redacted]",1.50]}}`
			assert.JSONEq(t, want, c.write().response().Get("error").Raw)
			assert.JSONEq(t, want, c.write().failed().Get("data.serverError").Raw)

			r.Next("/token", respond(400, mcptest.JSON, `{"error":"invalid_grant","error_description":`+quoted+`}`))
			got := r.form("grant_type=refresh_token&refresh_token=" + url.QueryEscape(token))
			assert.Equal(t, "bad [redacted]", gjson.Get(got.body, "error_description").Str)
		})
	}
}

func TestOnlyAFailedWriteSaysWhetherItRan(t *testing.T) {
	for name, fault := range map[string]mcptest.Fault{"it did not run": page(429).With("Retry-After", "60"), "it may have run": page(501)} {
		subtest(t, name, func(t *testing.T, r *rig) {
			c := r.connect()
			r.Always(mcptest.Any, fault)
			write, list := c.write().failed(), c.list().failed()
			assert.Equal(t, "tools/call", write.Get("data.method").Str)
			assert.Contains(t, write.Get("message").Str, name)

			assert.Equal(t, "tools/list", list.Get("data.method").Str)
			assert.NotContains(t, list.Get("message").Str, " run")
			assert.Equal(t, write.Get("data.mayHaveRun").Raw, list.Get("data.mayHaveRun").Raw)
		})
	}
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

func TestABodyCannotBeReadOnceItIsClosed(t *testing.T) {
	for name, fault := range map[string]mcptest.Fault{"JSON": pass, "SSE": stream(event(progress)).Then(hang)} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.Next("tools/call", fault)
			resp, err := r.http.Do(r.client().request(http.MethodPost, request("7", "tools/call", "{}")))
			require.NoError(t, err)
			require.NoError(t, resp.Body.Close())
			_, err = resp.Body.Read(make([]byte, 1))
			assert.ErrorIs(t, err, http.ErrBodyReadAfterClose)
		})
	}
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

func TestATransportMayBeWrappedAndThenInstalledAsTheDefault(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		original := http.DefaultTransport
		defer func() { http.DefaultTransport = original }()
		http.DefaultTransport = r.network.Transport()
		http.DefaultTransport = wrapper(resilientmcp.NewTransport(nil))

		r.http = new(http.Client)
		r.Next("resources/read", page(502))
		r.connect().read().succeeded()
		assert.NotNil(t, resilientmcp.NewBaseTransport().DialContext)
	})
}

func TestTheResponseOutranksAnErrorUnderAnotherID(t *testing.T) {
	test(t, func(_ *testing.T, r *rig) {
		r.Next("tools/call", stream(event(`{"jsonrpc":"2.0","id":999,"error":{"code":-32800,"message":"cancelled"}}`)+event("$answer")))
		r.connect().write().succeeded()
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

func TestASecretIsRedactedInEachFormThatAServerMayQuote(t *testing.T) {
	for name, tc := range map[string]struct{ url, header, value, quoted string }{
		"a query's value, as sent": {endpoint + "?v=1&key=top%2Bsecret", "Accept-Language", "en", "top%2Bsecret"},
		"a key as the user's name": {"http://top-secret:@mcp.test/mcp", "Accept-Language", "en", "top-secret"},
		"a cookie in quotes":       {endpoint, "Cookie", `id="top-secret"`, "top-secret"},
		"a parameter":              {endpoint, "Authorization", `Token token=top-secret,realm="a"`, "top-secret"},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.Next("tools/call", rpcError(422, "$id", -1, "bad key "+tc.quoted))
			got := r.client().at(tc.url).with(tc.header, tc.value).connect().write()
			assert.Equal(t, "bad key [redacted]", got.response().Get("error.message").Str)
		})
	}
	subtest(t, "but a protocol version is none", func(t *testing.T, r *rig) {
		r.Next("server/discover", rpcError(400, "$id", -32022, "supported: "+version))
		assert.Contains(t, r.client().at(endpoint+"?api-version="+version).discover().body, version)
	})
}
