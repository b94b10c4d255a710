package bridge

import (
	"context"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
)

// order decides which earlier messages a request or a notification waits for.
// It belongs to the goroutine that reads the input.
type order struct {
	handshake    chan struct{} // closed once the latest initialize or notifications/initialized is through
	notification chan struct{} // closed once the latest notification is through
}

// A turn is a message's place in the order.
type turn struct {
	after []chan struct{}
	done  func() // lets those behind it go
}

// next returns the turn of m, the next request or notification of the input.
func (o *order) next(m wire.Message) turn {
	through := make(chan struct{})
	t := turn{after: []chan struct{}{o.handshake}, done: func() { close(through) }}
	if !m.IsRequest() {
		t.after = append(t.after, o.notification)
		o.notification = through
	}
	if m.Method == mcp.Initialize || m.Method == mcp.Initialized {
		o.handshake = through
	}
	return t
}

// afterHandshake returns a turn that waits for no other notification, and holds up none.
func (o *order) afterHandshake() turn {
	return turn{after: []chan struct{}{o.handshake}, done: func() {}}
}

// wait returns when it is the message's turn, or when ctx ends.
func (t turn) wait(ctx context.Context) {
	for _, earlier := range t.after {
		if earlier == nil {
			continue
		}
		select {
		case <-earlier:
		case <-ctx.Done():
		}
	}
}
