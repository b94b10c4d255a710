package resilientmcp

import (
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/gjson"
)

const (
	maxAbandoned = 256
	maxHints     = 4096
)

// A ledger is what one client's later requests may need to know of its earlier
// ones. Healthy calls in a client's first session never enter it.
type ledger struct {
	mu   sync.Mutex
	open map[string]sentRequest // by the client's id

	// A client first stops waiting for a request, and then cancels or resumes it.
	abandoned []sentRequest

	// Calls in progress on whose streams the server has put a question.
	asking map[*call]*generation

	hints map[string]struct{} // tools that the server calls safe to repeat
}

// A sentRequest records how a request last went to the server.
type sentRequest struct {
	id, wire   string
	method     string
	generation int
	cursor     cursor // where the client left the reply
	cancelled  bool
}

func (c *call) ledger() *ledger {
	if c.session != nil {
		return &c.session.ledger
	}
	return c.t.ledgers.Ensure(c.caller())
}

// enterLedger records the call's requests as they are about to be sent, or last were.
func (c *call) enterLedger() {
	if c.own || c.open == 0 || c.kind == kindHandshake {
		return
	}
	if c.book == nil {
		c.book = c.ledger()
	}
	l := c.book
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.open == nil {
		l.open = map[string]sentRequest{}
	}
	for _, w := range c.wants {
		l.open[w.id] = sentRequest{
			id: w.id, wire: w.wire, method: c.method(), generation: c.generation(), cancelled: l.open[w.id].cancelled,
		}
	}
}

// settleLedger keeps of an ended call what the client may yet ask about.
func (c *call) settleLedger() {
	if c.cursor.id != "" {
		c.enterLedger()
	}
	l := c.book
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.asking, c)
	for _, w := range c.wants {
		sent := l.open[w.id]
		delete(l.open, w.id)
		if sent.cursor = c.cursor; c.open > 0 && !w.answered && (sent.wire != sent.id || sent.generation > 0 || c.cursor.id != "") {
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
	for _, sent := range slices.Backward(l.abandoned) {
		if sent.id == id {
			return sent, true
		}
	}
	return sentRequest{}, false
}

// cancelled reports whether the client has cancelled c's only request. Without
// a session, the cancellation may have been another client's.
func (c *call) cancelled() bool {
	if c.book == nil || c.session == nil || len(c.wants) != 1 {
		return false
	}
	c.book.mu.Lock()
	defer c.book.mu.Unlock()
	return c.book.open[c.wants[0].id].cancelled
}

// noteQuestion records that the server awaits the client's answer before it ends c.
func (c *call) noteQuestion() {
	if c.session == nil || c.open == 0 || c.own {
		return
	}
	c.enterLedger()
	c.book.mu.Lock()
	defer c.book.mu.Unlock()
	if c.book.asking == nil {
		c.book.asking = map[*call]*generation{}
	}
	c.book.asking[c] = c.gen
}

// asker returns generation n if a call in progress has had a question from it.
func (l *ledger) asker(n int) *generation {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, g := range l.asking {
		if g.n == n {
			return g
		}
	}
	return nil
}

// takeAbandoned removes and returns the requests whose reply was left at a cursor.
func (l *ledger) takeAbandoned(at cursor) (taken []sentRequest) {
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

// learnHints reads one page of a tools/list result.
func (l *ledger) learnHints(result []byte, firstPage bool) {
	tools := gjson.GetBytes(result, "tools").Array()
	l.mu.Lock()
	defer l.mu.Unlock()
	if firstPage || l.hints == nil {
		l.hints = map[string]struct{}{}
	}
	for _, tool := range tools {
		name := strings.Clone(tool.Get("name").Str) // not to hold the whole list
		safe := tool.Get("annotations.readOnlyHint").Type == gjson.True ||
			tool.Get("annotations.idempotentHint").Type == gjson.True
		if delete(l.hints, name); safe && len(l.hints) < maxHints {
			l.hints[name] = struct{}{}
		}
	}
}

func (l *ledger) hinted(tool string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, ok := l.hints[tool]
	return ok
}

func (l *ledger) forgetHints() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.hints = nil
}
