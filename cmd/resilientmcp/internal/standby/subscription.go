package standby

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/tidwall/gjson"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/connection"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
)

// In the stateless protocol a list_changed reaches only a host that has subscribed to it.

func subscriptionOf(notification wire.Message) string {
	return notification.Param("_meta." + gjson.Escape(wire.SubscriptionKey)).Raw
}

// hold acknowledges a subscription, and sends it to the server when the outage is over.
func (c *Conn) hold(ctx context.Context, o *outage, request wire.Message, answer func(connection.Answer)) {
	meta := object{wire.SubscriptionKey: json.RawMessage(request.ID)}.encode()
	wanted := request.Param("notifications")
	if c.noteAcknowledged(request.ID) {
		defer c.takeAcknowledged(request.ID)
		params := object{"_meta": meta, "notifications": objectOf([]byte(wanted.Raw)).encode()}
		c.toHost(newNotification(mcp.Acknowledged, string(params.encode())))
	}

	select {
	case <-o.ctx.Done():
	case <-ctx.Done():
	}
	if cause := cmp.Or(context.Cause(ctx), context.Cause(c.ctx)); cause != nil {
		answer(o.notSent(request, cause))
		return
	}
	for _, capability := range o.changes() {
		if wanted.Get(capability + "ListChanged").Bool() {
			c.toHost(newNotification(mcp.ListChanged(capability), string(object{"_meta": meta}.encode())))
		}
	}
	c.route(ctx, request, answer)
}

// noteAcknowledged reports whether the subscription had not been acknowledged before.
func (c *Conn) noteAcknowledged(id string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	before := c.acknowledged[wire.IDKey(id)]
	c.acknowledged[wire.IDKey(id)] = true
	return !before
}

// takeAcknowledged forgets the subscription, and reports whether we had acknowledged it.
func (c *Conn) takeAcknowledged(id string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	was := c.acknowledged[wire.IDKey(id)]
	delete(c.acknowledged, wire.IDKey(id))
	return was
}
