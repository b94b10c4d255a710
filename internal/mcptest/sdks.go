package mcptest

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"
)

// How the SDKs refuse a session id that they do not know.
var (
	GoRefusal                = Respond(http.StatusNotFound, "text/plain; charset=utf-8", "session not found\n")
	PythonRefusal            = RPCError(http.StatusNotFound, `"server-error"`, -32600, "Session not found")
	TypeScriptRefusal        = RPCError(http.StatusNotFound, "null", -32001, "Session not found")
	TypeScriptExampleRefusal = Respond(http.StatusBadRequest, JSON, `{"jsonrpc":"2.0","error":{"code":-32000,"message":"Bad Request: No valid session ID provided"}}`)
	RustRefusal              = Respond(http.StatusUnauthorized, "", "Unauthorized: Session not found")
)

// Ways are how an SDK's server treats streams.
type Ways struct {
	Primes      bool   // a reply starts with an event that has only an id
	Replays     bool   // a resumed GET brings the events after its id
	LateHeaders bool   // a resumed GET gets no headers until there is an event
	OnePlainGET bool   // a session's second GET without an event id gets a 400
	LineEnd     string // of SSE
	UnknownID   Fault  // answers a resumed GET that the server cannot replay
}

// The ways of the SDKs. Python keeps events only if it is given a store.
var (
	Java            = Ways{LineEnd: "\n", UnknownID: Hang}
	CSharp          = Ways{Primes: true, Replays: true, LateHeaders: true, OnePlainGET: true, LineEnd: "\n", UnknownID: ErrorPage(http.StatusBadRequest)}
	Python          = Ways{Primes: true, Replays: true, LineEnd: "\r\n", UnknownID: Stream("")}
	PythonForgetful = Ways{LineEnd: "\r\n", UnknownID: Stream("")}
	Rust            = Ways{LineEnd: "\n", UnknownID: Stream("")}
)

// An SDK streams as an SDK's server does, with an id on every event. Its Serve
// method is a Fault for tool calls and GETs. It serves one session.
type SDK struct {
	Ways

	// ToolTime is how long a tool takes. It logs one message as it starts, and goes
	// on when its connection is lost.
	ToolTime time.Duration

	// Poll, if not zero, is sent as the retry field of a reply. The server then ends
	// each of the reply's connections as soon as it has sent what it has.
	Poll time.Duration

	mu        sync.Mutex
	streams   map[int]*storedStream // the listening stream is number 0
	replies   int
	plainGETs int
}

type storedStream struct {
	events []string // the data of each
	ended  bool
	grown  chan struct{} // closed by the next event
}

// Notify sends a message on the listening stream. Without a connection, only a
// replay can bring it to the client.
func (s *SDK) Notify(message string) { s.add(0, message, false) }

// Serve answers a request, or a GET.
func (s *SDK) Serve(w http.ResponseWriter, r *Request) {
	lastEventID := r.Header.Get("Last-Event-ID")
	switch {
	case r.Method == http.MethodPost:
		s.call(w, r)
	case lastEventID == "":
		s.listen(w, r)
	default:
		s.resume(w, r, lastEventID)
	}
}

func (s *SDK) call(w http.ResponseWriter, r *Request) {
	s.mu.Lock()
	s.replies++
	number := s.replies
	s.mu.Unlock()

	answer := r.Answer(w)
	if s.Primes {
		s.add(number, "", false)
	}
	s.add(number, `{"jsonrpc":"2.0","method":"notifications/message","params":{"level":"info","data":"started"}}`, false)
	time.AfterFunc(s.ToolTime, func() { s.add(number, answer, true) })
	s.send(w, r, number, 0, false)
}

func (s *SDK) listen(w http.ResponseWriter, r *Request) {
	s.mu.Lock()
	s.plainGETs++
	refused := s.OnePlainGET && s.plainGETs > 1
	next := len(s.stream(0).events)
	s.mu.Unlock()
	if refused {
		RPCError(http.StatusBadRequest, "null", -32000, "This server does not support multiple GET requests.")(w, r)
		return
	}
	s.send(w, r, 0, next, false)
}

func (s *SDK) resume(w http.ResponseWriter, r *Request, lastEventID string) {
	var number, last int
	_, err := fmt.Sscanf(lastEventID, "%d_%d", &number, &last)
	if err != nil || !s.Replays {
		s.UnknownID(w, r)
		return
	}
	s.send(w, r, number, last+1, s.LateHeaders)
}

// send writes a stream's events from index next on, as they come.
func (s *SDK) send(w http.ResponseWriter, r *Request, number, next int, lateHeaders bool) {
	w.Header().Set("Content-Type", SSE)
	polled := s.Poll > 0 && number > 0
	for {
		s.mu.Lock()
		stream := *s.stream(number)
		s.mu.Unlock()

		flush := !lateHeaders || next < len(stream.events)
		for ; next < len(stream.events); next++ {
			lines := []string{fmt.Sprintf("id: %d_%d", number, next)}
			if polled && next == 0 {
				lines = append(lines, "retry: "+strconv.FormatInt(s.Poll.Milliseconds(), 10))
			}
			lines = append(lines, "data: "+stream.events[next], "", "")
			_, _ = fmt.Fprint(w, strings.Join(lines, s.LineEnd))
		}
		if flush {
			_ = http.NewResponseController(w).Flush()
		}
		if stream.ended || polled {
			return
		}
		select {
		case <-stream.grown:
		case <-r.Context().Done():
			return
		}
	}
}

func (s *SDK) add(number int, data string, last bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	stream := s.stream(number)
	stream.events, stream.ended = append(stream.events, data), last
	close(stream.grown)
	stream.grown = make(chan struct{})
}

// stream returns the stream with that number, which it adds if need be. The caller holds s.mu.
func (s *SDK) stream(number int) *storedStream {
	if s.streams == nil {
		s.streams = map[int]*storedStream{}
	}
	if s.streams[number] == nil {
		s.streams[number] = &storedStream{grown: make(chan struct{})}
	}
	return s.streams[number]
}
