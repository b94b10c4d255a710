package resilientmcptest

import (
	"context"
	"net/http"
	"net/http/httptest"

	"github.com/resilientmcp/resilientmcp/internal/mcp"
)

// A server is the user's handler, as a process that can be killed.
type server struct {
	handler http.Handler
	life    context.Context
	kill    context.CancelFunc
}

func startServer(handler http.Handler) *server {
	life, kill := context.WithCancel(context.Background())
	return &server{handler, life, kill}
}

// serve ends a request whose server is killed as nginx does: with a 502 before the headers,
// and by closing the connection after them. It tells onStatus of a status that the handler sets.
func (s *server) serve(w http.ResponseWriter, r *http.Request, onStatus func(int)) {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(s.life, cancel)()
	reply := &mortalWriter{ResponseWriter: w, life: s.life, onStatus: onStatus}
	s.handler.ServeHTTP(reply, r.WithContext(ctx))

	if id := w.Header().Get(mcp.HeaderSession); id != "" && r.Header.Get(mcp.HeaderSession) == "" {
		end := r.Clone(context.WithoutCancel(ctx))
		context.AfterFunc(s.life, func() { s.endSession(end, id) })
	}
	switch {
	case s.life.Err() == nil:
	case reply.began:
		panic(http.ErrAbortHandler)
	default:
		clear(w.Header())
		badGateway(w)
	}
}

// endSession turns the request that opened a session into a DELETE of it. A killed process leaves
// no goroutine behind, and a bubble does not end while one is left.
func (s *server) endSession(r *http.Request, id string) {
	r.Method, r.Body, r.ContentLength = http.MethodDelete, http.NoBody, 0
	r.Header.Set(mcp.HeaderSession, id)
	s.handler.ServeHTTP(httptest.NewRecorder(), r)
}

// A mortalWriter passes nothing on once its server has been killed.
type mortalWriter struct {
	http.ResponseWriter
	life     context.Context
	onStatus func(int)
	began    bool
}

func (w *mortalWriter) begin() (alive bool) {
	alive = w.life.Err() == nil
	w.began = w.began || alive
	return alive
}

func (w *mortalWriter) WriteHeader(status int) {
	w.onStatus(status)
	if w.begin() {
		w.ResponseWriter.WriteHeader(status)
	}
}

func (w *mortalWriter) Write(p []byte) (int, error) {
	if !w.begin() {
		return 0, http.ErrAbortHandler
	}
	return w.ResponseWriter.Write(p)
}

func (w *mortalWriter) Flush() {
	if w.begin() {
		_ = http.NewResponseController(w.ResponseWriter).Flush()
	}
}

// Unwrap is for [http.ResponseController].
func (w *mortalWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
