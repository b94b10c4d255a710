package interop

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"io"
	"log"
	"math"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/url"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
)

// An h2Rig joins a user to a server by HTTP/2 over TLS, on loopback.
type h2Rig struct {
	*user
	*server
	conns *atomic.Int32 // accepted so far
}

// An h2Conn lets a fault send the frames that net/http's server has no API for.
type h2Conn struct {
	net.Conn
	streams atomic.Uint32
}

type h2ConnKey struct{}

func connOf(r *http.Request) *h2Conn { return r.Context().Value(h2ConnKey{}).(*h2Conn) }

// eachStack runs the case under each SDK, in each protocol, over each layer.
func eachStack(t *testing.T, run func(*testing.T, sdk, protocol, layer)) {
	for _, sdk := range sdks {
		for _, protocol := range protocols {
			for _, layer := range layers {
				t.Run(sdk.name+"/"+string(protocol)+"/"+layer.name, func(t *testing.T) { run(t, sdk, protocol, layer) })
			}
		}
	}
}

func eachH2(t *testing.T, run func(*testing.T, h2Rig)) {
	eachStack(t, func(t *testing.T, sdk sdk, protocol protocol, layer layer) {
		s, conns := newServer(protocol), new(atomic.Int32)
		ts := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			assert.Equal(t, 2, r.ProtoMajor)
			connOf(r).streams.Add(1)
			s.ServeHTTP(w, r)
		}))
		ts.EnableHTTP2 = true
		ts.Config.ErrorLog = log.New(io.Discard, "", 0)
		ts.Config.ConnContext = func(ctx context.Context, c net.Conn) context.Context {
			conns.Add(1)
			return context.WithValue(ctx, h2ConnKey{}, &h2Conn{Conn: c})
		}
		ts.StartTLS()
		t.Cleanup(func() {
			ts.CloseClientConnections()
			s.close()
			ts.Close()
		})
		defer s.release()
		u := newUser(t, sdk, ts.URL, protocol, ts.Client().Transport.(*http.Transport), s.count)
		u.layer = layer
		run(t, h2Rig{u, s, conns})
	})
}

// connectAndListen waits for the listening stream, so that the next request's
// stream is the latest.
func (r h2Rig) connectAndListen() {
	r.connect()
	r.until("the client listens", func() bool { return len(r.Seen(http.MethodGet))+len(r.Seen("subscriptions/listen")) > 0 })
}

// From RFC 9113, sections 6 and 7.
const (
	frameRSTStream = 3
	frameGoAway    = 7

	codeNoError       = 0
	codeProtocolError = 1
	codeInternalError = 2
	codeRefusedStream = 7
	codeCancel        = 8
)

// writeFrame goes behind the server's back. That is safe because the server's own
// frames are small here, and so each is part of a single Write.
func (c *h2Conn) writeFrame(kind byte, stream uint32, payload ...uint32) {
	frame := binary.BigEndian.AppendUint32([]byte{0, 0, 0, kind, 0}, stream)
	for _, word := range payload {
		frame = binary.BigEndian.AppendUint32(frame, word)
		frame[2] += 4
	}
	_, _ = c.Write(frame)
}

// reset resets the connection's latest stream. A client's ids are 1, 3, 5 and so on.
func reset(code uint32) mcptest.Fault {
	return func(_ http.ResponseWriter, r *mcptest.Request) {
		c := connOf(r.Request)
		c.writeFrame(frameRSTStream, 2*c.streams.Load()-1, code)
		panic(http.ErrAbortHandler)
	}
}

// goAway says that streams past last did not run, and closes the connection.
func goAway(last uint32) mcptest.Fault {
	return func(_ http.ResponseWriter, r *mcptest.Request) {
		c := connOf(r.Request)
		c.writeFrame(frameGoAway, 0, last, codeNoError)
		_ = c.Conn.(*tls.Conn).CloseWrite() // Close could send a TCP reset past the frame
		<-r.Context().Done()
	}
}

// answerAndGoAway has the header that is net/http's cue for a graceful GOAWAY.
var answerAndGoAway = mcptest.Respond(http.StatusOK, mcptest.JSON, "$answer").With("Connection", "close")

func TestHTTP2FaultAfterTheWork(t *testing.T) {
	for name, fault := range map[string]mcptest.Fault{
		"GOAWAY":             goAway(math.MaxInt32).Late(),
		"INTERNAL_ERROR":     reset(codeInternalError).Late(),
		"PROTOCOL_ERROR":     reset(codeProtocolError).Late(), // which net/http alone would replay
		"REFUSED_STREAM":     reset(codeRefusedStream).Late(), // likewise; HAProxy sends it this late
		"CANCEL":             reset(codeCancel).Late(),
		"reset in mid-reply": mcptest.CutStream,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			eachH2(t, func(t *testing.T, r h2Rig) {
				r.connectAndListen()
				r.Next("tools/call", fault)
				r.requireFailure(r.work(), 1)

				r.Next("tools/list", fault)
				r.requireAlive()
				assert.Len(t, r.Seen("tools/list"), 2)
			})
		})
	}
}

// A GOAWAY proves that later requests did not run, so even a tool call is sent again.
func TestHTTP2GoAwayBeforeTheWork(t *testing.T) {
	eachH2(t, func(t *testing.T, r h2Rig) {
		r.connectAndListen()
		r.Next("tools/call", goAway(1))
		r.requireSuccess(r.work(), 1)
		assert.Len(t, r.Seen("tools/call"), 2)
		r.requireAlive()
	})
}

// The client cannot tell this refusal from one that comes after the work.
func TestHTTP2RefusedStreamIsNoProof(t *testing.T) {
	eachH2(t, func(t *testing.T, r h2Rig) {
		r.connectAndListen()
		r.Next("tools/call", reset(codeRefusedStream))
		r.requireFailure(r.work(), 0)
		assert.Len(t, r.Seen("tools/call"), 1)
		r.requireAlive()
	})
}

func TestHTTP2GracefulGoAway(t *testing.T) {
	eachH2(t, func(t *testing.T, r h2Rig) {
		r.connectAndListen()
		held := r.hold()
		r.Next("tools/list", answerAndGoAway)
		r.until("the client has a new connection", func() bool {
			r.requireAlive()
			return r.conns.Load() > 1
		})
		r.release()
		r.requireSuccess(held(), 1)
		assert.Empty(t, r.observed(resilientmcp.EventFailure))
	})
}

func TestHTTP2GoAwayUnderLoad(t *testing.T) {
	t.Parallel()
	eachH2(t, func(_ *testing.T, r h2Rig) {
		r.connectAndListen()
		r.Always("tools/call", func(w http.ResponseWriter, req *mcptest.Request) {
			if connOf(req.Request).streams.Load() < 10 {
				req.Forward(w)
			} else {
				answerAndGoAway(w, req)
			}
		})
		r.requireLoadSurvivesGoAways(8, 20)
	})
}

// requireLoadSurvivesGoAways checks that each of many concurrent calls succeeds from
// one run, while their connections are retired.
func (u *user) requireLoadSurvivesGoAways(workers, calls int) {
	u.t.Helper()
	var sent, dialed atomic.Int32
	u.ctx = httptrace.WithClientTrace(u.ctx, &httptrace.ClientTrace{
		WroteHeaders: func() { sent.Add(1) },
		ConnectStart: func(string, string) { dialed.Add(1) },
	})
	for _, r := range u.workAtOnce(workers, calls) {
		u.requireSuccess(r, 1)
	}
	require.Positive(u.t, dialed.Load(), "no connection was retired")
	u.t.Logf("%d calls took %d requests", workers*calls, sent.Load())
}

func TestBadCertificateIsNotResent(t *testing.T) {
	eachH2(t, func(t *testing.T, r h2Rig) {
		r.base.TLSClientConfig.ServerName = "other.test"
		var posts atomic.Int32
		r.base.Proxy = func(req *http.Request) (*url.URL, error) { // net/http asks at each attempt
			if req.Method == http.MethodPost {
				posts.Add(1)
			}
			return nil, nil
		}
		var certErr *tls.CertificateVerificationError
		require.ErrorAs(t, r.failToConnect(r.wrapped()), &certErr)
		assert.Empty(t, r.observed(resilientmcp.EventResend))
		assert.EqualValues(t, 1, posts.Load())
		assert.Empty(t, r.Seen(mcptest.Any))
	})
}
