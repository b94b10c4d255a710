package session

import (
	"crypto/rand"

	"github.com/resilientmcp/resilientmcp/internal/endpoint"
	"github.com/resilientmcp/resilientmcp/internal/table"
)

// A Store holds a transport's sessions, within bounds. The zero Store is ready.
type Store struct {
	sessions table.Table[key, Session]
	ledgers  table.Table[endpoint.Caller, ledger] // ledgers are for clients without a session.
}

// A key has the id that the client knows, which never changes.
type key struct{ endpoint, id endpoint.Digest }

func keyOf(at endpoint.Digest, id string) key { return key{at, endpoint.DigestOf(id)} }

// Find returns the session that a client knows by id, or nil.
func (st *Store) Find(at endpoint.Digest, id string) *Session {
	if id == "" {
		return nil
	}
	return st.sessions.Get(keyOf(at, id))
}

// UnusedID returns the id by which a client is to know the server's new session.
// That is the server's own, unless a server that numbers its sessions has restarted
// and handed out one that another client still goes by.
func (st *Store) UnusedID(at endpoint.Digest, serverID string) string {
	if old := st.Find(at, serverID); old != nil && old.Current().ID != serverID {
		return "resilientmcp-" + rand.Text()
	}
	return serverID
}

// Add keeps s, whose first generation the client knows by id.
func (st *Store) Add(at endpoint.Digest, id string, s *Session) {
	s.key = keyOf(at, id)
	st.sessions.Put(s.key, s)
}

// Close ends s for good, and returns its last generation.
func (st *Store) Close(s *Session) *Generation {
	st.sessions.Delete(s.key, s)
	return s.close()
}
