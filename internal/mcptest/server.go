package mcptest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"sync"
)

// A Server is just enough of a Streamable HTTP server for tests that cannot use an
// SDK. Its tools are "read", which it calls read-only, "use", which keeps its key as
// the session's state, and any other name. Each tool's result shows any state. The
// zero Server is ready.
type Server struct {
	// Suffix ends each session id, so that replicas hand out different ones.
	Suffix string

	// OnRun, unless nil, is told of each run of a tool. It must not call the Server.
	OnRun func(in Session, key string)

	mu       sync.Mutex
	version  string
	refusal  Fault
	sessions map[string]*Session
	opened   int
	runs     map[string]int
}

// A Session is what a Server knows of one.
type Session struct {
	ID            string
	Client        string // clientInfo.name
	Initialized   bool
	Level         string
	State         string // the key of the last "use"
	Subscriptions []string

	events chan string
}

type message struct {
	ID     json.RawMessage
	Method string
	Params struct {
		Name, URI, Level, ProtocolVersion string
		ClientInfo                        struct{ Name string }
		Arguments                         struct{ Key string }
	}
}

// Forget loses every session. Open streams stay open, and silent.
func (s *Server) Forget() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sessions = nil
}

// SetVersion makes the server answer initialize with version, whatever is offered.
func (s *Server) SetVersion(version string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.version = version
}

// SetRefusal sets the answer to a session id that the server does not know. By
// default it is go-sdk's.
func (s *Server) SetRefusal(refusal Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refusal = refusal
}

// Sessions returns copies of the live sessions, oldest first.
func (s *Server) Sessions() (sessions []Session) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, session := range s.sessions {
		sessions = append(sessions, *session)
	}
	slices.SortFunc(sessions, func(a, b Session) int { return cmp.Compare(a.ID, b.ID) })
	return sessions
}

// TakeRuns returns how often a tool has run with that key as its argument, and forgets it.
func (s *Server) TakeRuns(key string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer delete(s.runs, key)
	return s.runs[key]
}

// Push queues events for the listening stream of every session.
func (s *Server) Push(events string) {
	for _, session := range s.Sessions() {
		session.events <- events
	}
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var msg message
	if r.Method == http.MethodPost && json.NewDecoder(r.Body).Decode(&msg) != nil {
		http.Error(w, "not a JSON-RPC message", http.StatusBadRequest)
		return
	}
	id := r.Header.Get("Mcp-Session-Id")
	s.mu.Lock()
	session := s.sessions[id]
	if msg.Method == "initialize" && id == "" {
		session = s.open(msg)
	}
	if r.Method == http.MethodDelete {
		delete(s.sessions, id)
	}
	result := s.handle(session, msg, id == "")
	refusal := s.refusal
	s.mu.Unlock()

	if session != nil {
		w.Header().Set("Mcp-Session-Id", session.ID)
	}
	switch {
	case session == nil && id != "" && refusal != nil:
		refusal(w, &Request{Request: r, Name: cmp.Or(msg.Method, r.Method), ID: cmp.Or(string(msg.ID), "null")})
	case session == nil && (id != "" || r.Method != http.MethodPost):
		http.Error(w, "session not found", http.StatusNotFound)
	case r.Method == http.MethodGet:
		listen(w, r, session.events)
	case msg.ID == nil || msg.Method == "":
		w.WriteHeader(http.StatusAccepted)
	default:
		w.Header().Set("Content-Type", JSON)
		_, _ = fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":%s}`, msg.ID, result)
	}
}

func (s *Server) open(msg message) *Session {
	if s.opened++; s.sessions == nil {
		s.sessions = map[string]*Session{}
	}
	session := &Session{ID: fmt.Sprintf("session-%06d%s", s.opened, s.Suffix), Client: msg.Params.ClientInfo.Name, events: make(chan string, 16)}
	s.sessions[session.ID] = session
	return session
}

func (s *Server) handle(session *Session, msg message, stateless bool) (result string) {
	if session == nil {
		if !stateless {
			return ""
		}
		session = &Session{}
	}
	switch msg.Method {
	case "initialize":
		return `{"protocolVersion":` + strconv.Quote(cmp.Or(s.version, msg.Params.ProtocolVersion)) +
			`,"capabilities":{"tools":{"listChanged":true},"prompts":{}},"serverInfo":{"name":"mcptest","version":"1"}}`
	case "notifications/initialized":
		session.Initialized = true
	case "logging/setLevel":
		session.Level = msg.Params.Level
	case "resources/subscribe":
		session.Subscriptions = append(slices.Clip(session.Subscriptions), msg.Params.URI)
	case "tools/list":
		return `{"tools":[{"name":"read","annotations":{"readOnlyHint":true}},{"name":"write"}]}`
	case "tools/call":
		return s.runTool(session, msg.Params.Name, msg.Params.Arguments.Key)
	}
	return `{}`
}

func (s *Server) runTool(session *Session, name, key string) (result string) {
	if s.runs == nil {
		s.runs = map[string]int{}
	}
	s.runs[key]++
	if name == "use" {
		session.State = key
	}
	if s.OnRun != nil {
		s.OnRun(*session, key)
	}
	if session.State == "" {
		return fmt.Sprintf(`{"key":%q,"client":%q}`, key, session.Client)
	}
	return fmt.Sprintf(`{"key":%q,"client":%q,"state":%q}`, key, session.Client, session.State)
}

func listen(w http.ResponseWriter, r *http.Request, events <-chan string) {
	w.Header().Set("Content-Type", SSE)
	for http.NewResponseController(w).Flush() == nil {
		select {
		case text := <-events:
			_, _ = fmt.Fprint(w, text)
		case <-r.Context().Done():
			return
		}
	}
}
