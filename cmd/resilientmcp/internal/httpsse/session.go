package httpsse

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"time"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/sse"
)

// idleTime ends the session of a client that has left without a DELETE. The
// server cannot, for it sees an open stream.
const idleTime = time.Hour

var (
	errStreamEnded = fmt.Errorf("the server's HTTP+SSE stream ended: %w", io.ErrUnexpectedEOF)
	errClosed      = fmt.Errorf("the HTTP+SSE session was closed: %w", io.ErrUnexpectedEOF)
)

// A session is one stream of the server's, and lasts as long.
type session struct {
	id        string
	transport *Transport
	cookies   []*http.Cookie // that came with the stream, as a balancer's do
	endpoint  *url.URL       // set before the session is used

	ctx  context.Context // its cause says why the session ended
	end  context.CancelCauseFunc
	idle *time.Timer

	router router
}

func newSession(ctx context.Context, end context.CancelCauseFunc, t *Transport, cookies []*http.Cookie) *session {
	s := &session{id: sessionPrefix + rand.Text(), transport: t, cookies: cookies, ctx: ctx, end: end}
	s.idle = time.AfterFunc(math.MaxInt64, s.closeIfIdle)
	s.idle.Reset(idleTime) // only now may it fire, and use s.idle
	t.sessions.Store(s.id, s)
	return s
}

func (s *session) close() {
	s.end(errClosed)
	s.idle.Stop()
	s.transport.sessions.Delete(s.id)
}

func (s *session) closeIfIdle() {
	if s.router.isBusy() {
		s.idle.Reset(idleTime)
		return
	}
	s.close()
}

// read reads the server's stream to its end, which ends the session. It closes named
// once the endpoint is known.
func (s *session) read(stream io.ReadCloser, streamURL *url.URL, named chan<- struct{}) {
	defer stream.Close()
	err := wire.ReadEvents(stream, s.transport.maxMessageSize, func(event *sse.Event) {
		switch {
		case s.ctx.Err() != nil:
		case s.endpoint != nil && wire.HoldsMessages(event):
			s.dispatch(event.Data)
		case s.endpoint == nil && event.Name == endpointName:
			var err error
			s.endpoint, err = parseEndpoint(streamURL, event.Data)
			if err != nil {
				s.end(&fault.NotSentError{Err: err})
				return
			}
			close(named)
		}
	})
	switch {
	case s.endpoint == nil && err == nil:
		s.end(errNoEndpoint)
	case errors.Is(err, sse.ErrTooLarge):
		s.failReads(fmt.Sprintf("the server sent a message past the size limit of %d bytes", s.transport.maxMessageSize))
		s.end(err)
	default:
		s.end(errStreamEnded)
	}
}

// failReads answers the open reads with an error, for a resend would end the next stream too.
// Writes are cut with the stream, so that the library knows them to be in doubt.
func (s *session) failReads(cause string) {
	for _, read := range s.router.openReads() {
		s.dispatch(read.Payload().Failure(cause, fault.Data{Attempts: 1, MayHaveRun: true}).Response(read.ID))
	}
}

// dispatch drops what is not JSON, such as the part of an event before a cut.
func (s *session) dispatch(data []byte) {
	messages, _ := wire.Parse(data)
	for _, m := range messages {
		to := s.router.route(m)
		if to == nil {
			continue
		}
		if m.Result.Exists() {
			s.transport.settle(httpSSE)
		}
		to.write(m)
	}
}

// listen serves the client's GET with the messages that belong to no call.
func (s *session) listen(req *http.Request) *http.Response {
	listener := s.newReply(req.Context(), nil)
	missed := s.router.setListener(listener)
	body := struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(missed), listener), listener}
	return newResponse(req, http.StatusOK, mcp.SSE, body)
}

// send posts p to the endpoint, and returns a stream of the answers to its requests.
func (s *session) send(p post) (*http.Response, error) {
	s.idle.Reset(idleTime)
	if !p.sent.HasRequest() {
		return s.post(p)
	}

	r := s.newReply(p.Context(), p.sent.Messages)
	s.router.add(r)
	type result struct {
		resp *http.Response
		err  error
	}
	posted := make(chan result, 1)
	go func() {
		resp, err := s.post(p)
		posted <- result{resp, err}
	}()
	// Some servers answer the POST only when the call has ended.
	select {
	case <-r.begun:
	case got := <-posted:
		if !r.hasBegun() && (got.err != nil || got.resp.StatusCode/100 != 2) {
			r.Close()
			return got.resp, got.err
		}
	}
	return newResponse(p.Request, http.StatusOK, mcp.SSE, r), nil
}

// post returns the endpoint's response, whose body is in memory.
func (s *session) post(p post) (*http.Response, error) {
	ctx, cancel := context.WithCancel(p.Context())
	defer cancel()
	defer context.AfterFunc(s.ctx, cancel)()
	req := p.Clone(ctx)
	req.URL = s.endpoint
	req.Header.Del(mcp.HeaderSession)
	for _, cookie := range s.cookies {
		if _, missing := req.Cookie(cookie.Name); missing != nil {
			req.AddCookie(cookie)
		}
	}
	resp, _, err := s.transport.follow(req, p.sent.Body)
	if err != nil {
		return nil, cmp.Or(context.Cause(s.ctx), err)
	}
	if resp.StatusCode/100 == 2 {
		defer resp.Body.Close()
		// The body says no more than "Accepted". It is read so that the connection is kept.
		defer time.AfterFunc(time.Second, cancel).Stop()
		_, _ = io.CopyN(io.Discard, resp.Body, peekSize)
		return newResponse(p.Request, http.StatusAccepted, "", http.NoBody), nil
	}
	wire.PeekRefusal(resp)
	resp.Header.Del("Location") // a client that followed it would come back here
	return resp, nil
}
