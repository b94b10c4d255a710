package session

import (
	"bytes"
	"context"
	"sync"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/broadcast"
	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
)

// maxOutboxQuestions bounds what a server can have kept for a client that does not listen.
const maxOutboxQuestions = 16

// Listening is where a session and its listening stream meet. The zero value is
// ready, and safe for concurrent use.
type Listening struct {
	Answers broadcast.Signal // Answers fires when the server answers one of the client's requests.

	mu      sync.Mutex
	memory  *StreamMemory // memory is nil until the client's first GET.
	changed context.Context
	change  context.CancelFunc

	listener *func() // listener is called when the outbox fills, and is nil while nobody listens.
	outbox   outbox

	tried   *Generation // tried is the last that the listener has tried to connect to.
	nextTry broadcast.Signal
}

// An outbox holds the messages that the client is owed, each once.
type outbox struct {
	msgs      [][]byte
	has       map[string]bool
	questions int
}

// StreamMemory is what a client's listening streams hand on to each other, for
// http.Client.Timeout ends each of them.
type StreamMemory struct {
	Worked         bool          // The server has served a stream.
	NeedsCursor    bool          // NeedsCursor is true if it refuses any GET but a resumed one.
	Retry          time.Duration // Retry is its latest retry field.
	Failures       int           // Failures says how many connections in a row have been of no use.
	CursorRefusals int           // CursorRefusals says how many resumed GETs in a row have been refused.
	NotBefore      time.Time
}

// Recall returns what earlier streams found, and whether there were any.
func (l *Listening) Recall() (StreamMemory, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.memory == nil {
		l.memory = new(StreamMemory)
		return StreamMemory{}, false
	}
	return *l.memory, true
}

// Remember keeps m for the next stream.
func (l *Listening) Remember(m StreamMemory) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.memory = &m
}

// Attach makes the caller the listener, until it calls detach. When there is
// something in the outbox, deliver is called on a goroutine of its own.
func (l *Listening) Attach(deliver func()) (detach func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.listener = &deliver
	if len(l.outbox.msgs) > 0 {
		go deliver()
	}
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.listener == &deliver {
			l.listener = nil
			l.nextTry.Fire()
		}
	}
}

// Notify owes the client a notification of the transport's own.
func (l *Listening) Notify(method, params string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.post(jsonrpc.NewRequest("", method, params))
}

// Ask owes the client a server's question.
func (l *Listening) Ask(question []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.outbox.questions < maxOutboxQuestions {
		l.outbox.questions++
		l.post(bytes.Clone(question))
	}
}

// post needs the lock.
func (l *Listening) post(msg []byte) {
	box := &l.outbox
	if box.has[string(msg)] {
		return
	}
	if box.has == nil {
		box.has = map[string]bool{}
	}
	box.msgs, box.has[string(msg)] = append(box.msgs, msg), true
	if l.listener != nil && len(box.msgs) == 1 {
		go (*l.listener)()
	}
}

// TakeOutbox returns the messages that the client is owed.
func (l *Listening) TakeOutbox() (msgs [][]byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	msgs, l.outbox = l.outbox.msgs, outbox{}
	return msgs
}

// Tried notes that the listener has connected to g, or has found that it cannot.
func (l *Listening) Tried(g *Generation) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tried = g
	l.nextTry.Fire()
}

// AwaitTry returns once the listener has tried g, or there is none, or ctx has ended.
func (l *Listening) AwaitTry(ctx context.Context, g *Generation) {
	for ctx.Err() == nil {
		l.mu.Lock()
		done, next := l.listener == nil || l.tried == g, l.nextTry.Next()
		l.mu.Unlock()
		if done {
			return
		}
		select {
		case <-next:
		case <-ctx.Done():
		}
	}
}

// watch returns a context that the next interrupt ends.
func (l *Listening) watch() context.Context {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.changed == nil {
		l.changed, l.change = context.WithCancel(context.Background())
	}
	return l.changed
}

func (l *Listening) interrupt() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.changed != nil {
		l.change()
		l.changed, l.change = nil, nil
	}
}
