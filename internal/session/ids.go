package session

import (
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
	"github.com/tidwall/gjson"
)

// A new generation numbers its events and its questions afresh. So the client gets
// those ids with a tag that names the generation, and an approval that was meant
// for one cannot answer a question of the next.
const tagPrefix = "resilientmcp:"

func tag(generation int, text string) string {
	return tagPrefix + strconv.Itoa(generation) + ":" + text
}

// untag undoes tag. Text without a tag belongs to generation zero.
func untag(tagged string) (generation int, text string, ok bool) {
	rest, ok := strings.CutPrefix(tagged, tagPrefix)
	number, text, found := strings.Cut(rest, ":")
	generation, err := strconv.Atoi(number)
	if !ok || !found || err != nil {
		return 0, tagged, false
	}
	return generation, text, true
}

// tagRequestID returns the id under which the client gets a server's request.
func tagRequestID(generation int, id string) string { return jsonrpc.Quote(tag(generation, id)) }

// untagRequestID undoes tagRequestID.
func untagRequestID(tagged string) (generation int, id string) {
	generation, id, ok := untag(gjson.Parse(tagged).Str)
	if !ok || !jsonrpc.ValidID(id) || !gjson.Valid(id) {
		return 0, tagged
	}
	return generation, id
}

// A Cursor is a place in an event stream.
type Cursor struct {
	ID         string // ID is the server's last event id.
	Generation int
}

var madeUpIDs atomic.Uint64

// EventID returns an id for the client that carries the cursor, and that no event
// has had before.
func (at Cursor) EventID() string {
	return tag(at.Generation, strconv.FormatUint(madeUpIDs.Add(1), 10)+":"+at.ID)
}

// IsMadeUp reports whether an event id is one that [Cursor.EventID] returned.
func IsMadeUp(eventID string) bool { return strings.HasPrefix(eventID, tagPrefix) }

// parseCursor returns the cursor in a client's Last-Event-ID.
func parseCursor(eventID string) Cursor {
	generation, text, ok := untag(eventID)
	if !ok {
		return Cursor{ID: eventID}
	}
	_, id, _ := strings.Cut(text, ":")
	return Cursor{id, generation}
}
