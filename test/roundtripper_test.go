package test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/hashicorp/go-retryablehttp"
	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/bubble"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A watchedBody counts what is done to it.
type watchedBody struct {
	io.Reader
	read, closed atomic.Int64
}

func (b *watchedBody) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	b.read.Add(int64(n))
	return n, err
}

func (b *watchedBody) Close() error {
	b.closed.Add(1)
	return nil
}

func TestTheRequestIsUnchangedAndItsBodyClosed(t *testing.T) {
	bodies := map[string]string{
		"read":         request("1", "tools/list", "{}"),
		"write":        request("1", "tools/call", "{}"),
		"pinned probe": request("1", "server/discover", "{}"),
		"pinned hello": request("1", "initialize", `{"protocolVersion":"2025-11-25"}`),
		"cancellation": notification("notifications/cancelled", `{"requestId":1}`),
		"subscription": request("1", "subscriptions/listen", "{}"),
		"registration": `{"redirect_uris":[]}`,
		"other":        `{"a":1}`,
	}
	for name, text := range bodies {
		for mode, replayable := range map[string]bool{"with GetBody": true, "without": false} {
			subtest(t, name+"/"+mode, func(t *testing.T, r *rig) {
				c := r.connect().with("Accept-Encoding", "br")
				r.server.Forget()
				r.Next(mcptest.Any, page(503).With("Set-Cookie", "a=b"))

				req, body := c.request(http.MethodPost, text), &watchedBody{Reader: strings.NewReader(text)}
				if req.Body = body; !replayable {
					req.GetBody, req.ContentLength = nil, -1
				}
				before := req.Clone(req.Context())
				resp, err := r.http.Transport.RoundTrip(req)
				if err == nil {
					elapse(time.Second)
					resp.Body.Close()
				}
				elapse(0)
				assert.EqualValues(t, 1, body.closed.Load())
				assert.Equal(t, before.Header, req.Header)
				assert.Equal(t, before.ContentLength, req.ContentLength)
				assert.Same(t, body, req.Body)
			}, resilientmcp.WithProtocolVersion(version, nil))
		}
	}
}

func TestABodyWithoutGetBody(t *testing.T) {
	send := func(c *client, body io.Reader) reply {
		req := c.request(http.MethodPost, "")
		req.Body, req.GetBody, req.ContentLength = io.NopCloser(body), nil, -1
		return c.do(req)
	}
	subtest(t, "is resent", func(_ *testing.T, r *rig) {
		r.Next("ping", page(503))
		send(r.connect(), iotest.OneByteReader(strings.NewReader(request("1", "ping", "{}")))).succeeded()
	})
	subtest(t, "past the limit is sent once, and whole", func(t *testing.T, r *rig) {
		r.Next("ping", page(503))
		text := request("1", "ping", `{"pad":"`+strings.Repeat("x", 1<<16)+`"}`)
		send(r.connect(), strings.NewReader(text)).failed()
		assert.Equal(t, text, r.last("ping").Body)
	}, resilientmcp.WithMaxMessageSize(1<<10))
	subtest(t, "that breaks returns its error", func(t *testing.T, r *rig) {
		broken := errors.New("disk on fire")
		assert.ErrorIs(t, send(r.client(), iotest.ErrReader(broken)).err, broken)
	})
	subtest(t, "that stalls ends with the context", func(t *testing.T, r *rig) {
		req := r.client().within(time.Second).request(http.MethodPost, "")
		req.Body, _ = io.Pipe()
		req.GetBody, req.ContentLength = nil, -1
		assert.ErrorIs(t, r.do(req).err, context.DeadlineExceeded)
	})
}

func TestALargeRequestIsNotRead(t *testing.T) {
	pad := strings.Repeat("x", 1<<20)
	for name, tc := range map[string]struct {
		contentType, text string
		replayable        bool
		most              int64
	}{
		"MCP":        {mcptest.JSON, request("1", "tools/call", `"`+pad+`"`), true, 4 << 10},
		"other JSON": {mcptest.JSON, `{"file":"` + pad + `"}`, false, 72 << 10},
		"upload":     {"video/mp4", pad, false, 0},
	} {
		t.Run(name, func(t *testing.T) {
			body := &watchedBody{Reader: strings.NewReader(tc.text)}
			req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, endpoint, body)
			require.NoError(t, err)
			req.Header.Set("Content-Type", tc.contentType)
			if tc.replayable {
				req.Body, req.GetBody = io.NopCloser(strings.NewReader(tc.text)), func() (io.ReadCloser, error) { return body, nil }
			}
			reached := errors.New("reached the base")
			base := roundTripperFunc(func(*http.Request) (*http.Response, error) { return nil, reached })
			_, err = resilientmcp.NewTransport(base).RoundTrip(req)
			require.ErrorIs(t, err, reached)
			assert.LessOrEqual(t, body.read.Load(), tc.most)
		})
	}
}

func TestAContextsErrorIsReturned(t *testing.T) {
	for name, fault := range map[string]mcptest.Fault{
		"before the headers": hang,
		"in a JSON body":     asJSON(`{"jsonrpc":`).Then(hang),
		"in a stream":        stream(": wait\n\n").Then(hang),
		"in a wait":          page(429).With("Retry-After", "20"),
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			ctx, cancel := context.WithCancel(t.Context())
			r.Next("tools/list", fault)
			time.AfterFunc(time.Second, cancel)
			got := r.connect().in(ctx).list()
			require.ErrorIs(t, got.err, context.Canceled)
			assert.Equal(t, time.Second, got.took)
			assert.Empty(t, r.observed(resilientmcp.EventFailure))
		})
	}
}

func TestClientTimeoutEndsACall(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		r.http.Timeout = time.Second
		r.Always("tools/list", hang)
		var timeout *url.Error
		require.ErrorAs(t, c.list().err, &timeout)
		assert.True(t, timeout.Timeout())
		assert.Equal(t, 1, r.count("tools/list"))
	})
}

func TestAnErrorOfTheBaseIsReturnedAsItIs(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		noToken, calls := errors.New("no token"), 0
		r.setBase(func(*http.Request) (*http.Response, error) {
			calls++
			return nil, noToken
		})
		require.ErrorIs(t, r.client().list().err, noToken)
		assert.Equal(t, 1, calls)
	})
}

func TestTheCallersTraceStillFires(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		var conns atomic.Int64
		trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { conns.Add(1) }}
		c := r.connect()
		c.in(httptrace.WithClientTrace(t.Context(), trace)).list().succeeded()
		c.list().succeeded()
		assert.EqualValues(t, 1, conns.Load())
	})
}

type idleCloser struct {
	http.RoundTripper
	closed bool
}

func (c *idleCloser) CloseIdleConnections() { c.closed = true }

func TestWrapClientCopies(t *testing.T) {
	jar, err := cookiejar.New(nil)
	require.NoError(t, err)
	base := &idleCloser{}
	original := &http.Client{Transport: base, Jar: jar, Timeout: time.Minute}
	wrapped := resilientmcp.WrapClient(original)
	assert.Same(t, base, original.Transport)
	assert.Same(t, jar, wrapped.Jar)
	assert.Equal(t, time.Minute, wrapped.Timeout)
	wrapped.CloseIdleConnections()
	assert.True(t, base.closed)
}

func TestRedirectsOfTheDefaultClient(t *testing.T) {
	for name, tc := range map[string]struct {
		status            int
		location, refusal string
	}{
		"same origin": {307, "/moved", ""},
		"other host":  {307, "http://other.test/moved", "another origin"},
		"other port":  {308, "http://mcp.test:81/moved", "another origin"},
		"POST to GET": {302, "/moved", "method"},
		"in a circle": {307, "/mcp", "10 redirects"},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.http.CheckRedirect = resilientmcp.WrapClient(nil).CheckRedirect
			r.Always("/mcp", respond(tc.status, "", "").With("Location", tc.location))
			if got := r.client().list(); tc.refusal == "" {
				got.succeeded()
			} else {
				require.ErrorContains(t, got.err, tc.refusal)
				assert.Zero(t, r.count("/moved"))
			}
		})
	}
}

func TestSenselessOptionsMeanTheDefaults(t *testing.T) {
	test(t, func(_ *testing.T, r *rig) {
		r.Next("tools/list", page(503))
		r.Next("tools/call", page(503))
		c := r.connect()
		c.list().succeeded()
		c.write().failed()
	},
		resilientmcp.Option{}, resilientmcp.WithRepeatableTools(), resilientmcp.WithRepeatableToolsFunc(nil),
		resilientmcp.WithBackOff(nil), resilientmcp.WithBackOff(func() backoff.BackOff { return nil }),
		resilientmcp.WithCheckRetry(nil), resilientmcp.WithAttemptTimeout(-1), resilientmcp.WithMaxMessageSize(-1),
		resilientmcp.WithProtocolVersion("", nil), resilientmcp.WithObserver(nil), resilientmcp.WithLogger(nil),
	)
}

func TestAGetBodyThatRewindsTheBody(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		outer := retryablehttp.NewClient()
		outer.HTTPClient, outer.Logger, outer.RetryMax = r.http, nil, 0
		for name, body := range map[string]string{"/mcp": `{"hello":"world"}`, "initialize": request("1", "initialize", "{}")} {
			resp, err := outer.Post(endpoint, mcptest.JSON, strings.NewReader(body))
			require.NoError(t, err)
			require.NoError(t, resp.Body.Close())
			assert.Equal(t, body, r.last(name).Body)
		}
	})
}

func TestADuplexStreamIsNotAwaited(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		body, _ := io.Pipe()
		req := httptest.NewRequest(http.MethodPost, origin+"/chat", body)
		req.Header.Set("Content-Type", "application/connect+json")
		_, err := resilientmcp.NewTransport(roundTripperFunc(func(sent *http.Request) (*http.Response, error) {
			assert.Same(t, req, sent)
			return nil, io.ErrClosedPipe
		})).RoundTrip(req)
		assert.ErrorIs(t, err, io.ErrClosedPipe)
	})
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

// A silentBody brings nothing until its request ends, or it is closed.
type silentBody struct {
	ended           <-chan struct{}
	closed          chan struct{}
	reading         atomic.Bool
	closedUnderRead atomic.Bool
}

func (b *silentBody) Read([]byte) (int, error) {
	b.reading.Store(true)
	defer b.reading.Store(false)
	select {
	case <-b.ended:
	case <-b.closed:
	}
	return 0, io.ErrUnexpectedEOF
}

func (b *silentBody) Close() error {
	b.closedUnderRead.Store(b.reading.Load())
	close(b.closed)
	return nil
}

func TestABodyIsClosedUnderAReadOnlyIfItIgnoresItsContext(t *testing.T) {
	for name, heedsContext := range map[string]bool{"heeds it": true, "ignores it": false} {
		subtest(t, name, func(t *testing.T, r *rig) {
			body := &silentBody{closed: make(chan struct{})}
			r.setBase(func(req *http.Request) (*http.Response, error) {
				if heedsContext {
					body.ended = req.Context().Done()
				}
				return madeUp(mcptest.SSE, body), nil
			})
			resp, err := r.http.Do(r.client().request(http.MethodPost, request("7", "tools/call", "{}")))
			require.NoError(t, err)
			time.AfterFunc(time.Second, func() { _ = resp.Body.Close() })

			_, err = io.ReadAll(resp.Body)
			require.Error(t, err)
			<-body.closed
			assert.Equal(t, !heedsContext, body.closedUnderRead.Load())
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
