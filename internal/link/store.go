package link

import (
	"crypto/rand"
	"net/http"
	"sync"

	"github.com/resilientmcp/resilientmcp/internal/endpoint"
	"github.com/resilientmcp/resilientmcp/internal/session"
	"github.com/resilientmcp/resilientmcp/internal/table"
)

// A Store holds a transport's links, within bounds. The zero Store is ready.
type Store struct {
	bySession table.Table[key, Link]

	mu       sync.Mutex // mu is held to add a caller.
	byCaller table.Table[endpoint.Caller, Link]
}

// A key has the id that the client knows, which never changes.
type key struct{ endpoint, id endpoint.Digest }

func keyOf(at endpoint.Digest, id string) key { return key{at, endpoint.DigestOf(id)} }

// Find returns the link of the session that a client knows by id, or nil.
func (st *Store) Find(at endpoint.Digest, id string) *Link {
	if id == "" {
		return nil
	}
	return st.bySession.Get(keyOf(at, id))
}

// UnusedID returns the id by which a client is to know the server's new session.
// That is the server's own, unless a server that numbers its sessions has restarted
// and handed out one that another client still goes by.
func (st *Store) UnusedID(at endpoint.Digest, serverID string) string {
	if old := st.Find(at, serverID); old != nil && old.Session.Current().ID != serverID {
		return "resilientmcp-" + rand.Text()
	}
	return serverID
}

// Add keeps a link for s, whose first generation the client knows by id.
func (st *Store) Add(e *endpoint.Endpoint, at endpoint.Digest, id string, s *session.Session) {
	l := &Link{Endpoint: e, Session: s, key: keyOf(at, id)}
	l.contact.note()
	st.bySession.Put(l.key, l)
}

// close ends a link's session for good.
func (st *Store) close(l *Link) {
	st.bySession.Delete(l.key, l)
	l.Session.Close()
	if r := l.recovery.Load(); r != nil {
		r.cancel()
	}
}

// ofCaller returns the link for a request whose session, if it has one, is unknown.
func (st *Store) ofCaller(e *endpoint.Endpoint, req *http.Request) *Link {
	caller := endpoint.CallerOf(req)
	st.mu.Lock()
	defer st.mu.Unlock()
	l := st.byCaller.Get(caller)
	if l == nil || l.Endpoint != e {
		l = &Link{Endpoint: e}
		st.byCaller.Put(caller, l)
	}
	return l
}
