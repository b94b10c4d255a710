package session

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/endpoint"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
	"github.com/resilientmcp/resilientmcp/internal/request"
	"github.com/resilientmcp/resilientmcp/internal/table"
)

const (
	maxAbandoned = 256
	maxQuestions = 256
)

// Ledgers holds those of the clients that have no session, within bounds. The zero value is ready.
type Ledgers struct {
	byCaller table.Table[endpoint.Caller, ledger]
}

// A ledger is what one client's later requests may need to know of its earlier
// ones. In a client's first session, a healthy call enters it only if the server
// asks a question.
type ledger struct {
	mu   sync.Mutex
	open map[string]sentRequest // The key is the client's id.

	// A client first stops waiting for a request, and then cancels or resumes it.
	abandoned []sentRequest

	// A request enters the ledger when it needs to, which may be after its cancellation.
	cancellations []cancellation
	cancelled     atomic.Int64 // cancelled counts all that there have been.

	// asking has the calls in progress on whose streams the server has put a question.
	asking map[*Binding]*asking

	hints Hints
}

// A sentRequest records how a request last went to the server.
type sentRequest struct {
	id, wireID string
	method     string
	generation int
	cursor     Cursor // cursor is where the client left the reply.
	silence    Silence
	cancelled  bool
}

// A cancellation is the client's, of a request that the ledger did not know.
type cancellation struct {
	id     string
	number int64
}

// An asking is what one call's stream has asked of the client.
type asking struct {
	generation *Generation
	asker      Asker
	ids        []string // ids are those of the latest questions, as the client knows them.
}

// An Asker is a call on whose stream the server has put a question. It is safe for concurrent use.
type Asker interface {
	// FailWhenSilent fails the call with f, once the server has sent nothing for it for d.
	FailWhenSilent(d time.Duration, f *fault.Failure)
}

// A Silence is how long a reply that is being resumed has been without a message.
type Silence struct {
	Lasted    time.Duration // Lasted is zero if the reply has not been cut.
	CanResume bool          // The server has shown that it can resume.
}

// Busy keeps a ledger with requests in progress in its table.
func (l *ledger) Busy() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.open) > 0
}

// record notes requests as they are about to be sent, or last were. They began after so
// many cancellations.
func (l *ledger) record(requests []request.PendingRequest, method string, generation int, beganAfter int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.open == nil {
		l.open = map[string]sentRequest{}
	}
	for _, req := range requests {
		isOfIt := func(c cancellation) bool { return c.id == req.ID && c.number > beganAfter }
		cancelled := l.open[req.ID].cancelled || slices.ContainsFunc(l.cancellations, isOfIt)
		l.open[req.ID] = sentRequest{id: req.ID, wireID: req.WireID, method: method, generation: generation, cancelled: cancelled}
	}
}

// settle keeps of an ended call what the client may yet ask about.
func (l *ledger) settle(b *Binding, requests []request.PendingRequest, at Cursor, silence Silence) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.asking, b)
	for _, req := range requests {
		sent := l.open[req.ID]
		delete(l.open, req.ID)
		sent.cursor, sent.silence = at, silence
		if !req.Answered && (sent.wireID != sent.id || sent.generation > 0 || at.ID != "") {
			l.abandoned = append(l.abandoned, sent)
		}
	}
	l.abandoned = slices.Delete(l.abandoned, 0, max(0, len(l.abandoned)-maxAbandoned))
}

// cancel notes that the client has cancelled a request, and returns its record.
func (l *ledger) cancel(id string) (sentRequest, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if sent, ok := l.open[id]; ok {
		sent.cancelled = true
		l.open[id] = sent
		return sent, true
	}
	l.cancellations = append(l.cancellations, cancellation{strings.Clone(id), l.cancelled.Add(1)})
	l.cancellations = slices.Delete(l.cancellations, 0, max(0, len(l.cancellations)-maxAbandoned))
	for _, sent := range slices.Backward(l.abandoned) {
		if sent.id == id {
			return sent, true
		}
	}
	return sentRequest{}, false
}

func (l *ledger) isCancelled(id string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.open[id].cancelled
}

// noteQuestion records that the server awaits the client's answer under id before it ends b's call.
func (l *ledger) noteQuestion(b *Binding, id string, asker Asker) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.asking == nil {
		l.asking = map[*Binding]*asking{}
	}
	a := l.asking[b]
	if a == nil || a.generation != b.Generation {
		a = &asking{generation: b.Generation}
		l.asking[b] = a
	}
	a.asker = asker
	a.ids = append(a.ids[max(0, len(a.ids)+1-maxQuestions):], id)
}

// askerOf returns the call in progress whose question has that id, or nil.
func (l *ledger) askerOf(id string) Asker {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, a := range l.asking {
		if slices.ContainsFunc(a.ids, func(asked string) bool { return jsonrpc.SameID(asked, id) }) {
			return a.asker
		}
	}
	return nil
}

// askingGeneration returns generation n if a call in progress has had a question from it.
func (l *ledger) askingGeneration(n int) *Generation {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, a := range l.asking {
		if a.generation != nil && a.generation.N == n {
			return a.generation
		}
	}
	return nil
}

// takeAbandoned removes and returns the requests whose reply was left at a cursor.
func (l *ledger) takeAbandoned(at Cursor) (taken []sentRequest) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.abandoned = slices.DeleteFunc(l.abandoned, func(sent sentRequest) bool {
		if sent.cursor == at {
			taken = append(taken, sent)
		}
		return sent.cursor == at
	})
	return taken
}
