package resilientmcp

import (
	"net/http"
	"time"

	"github.com/tidwall/gjson"
)

const subscriptionIDPath = `_meta.io\.modelcontextprotocol/subscriptionId`

// subscribe serves subscriptions/listen, which the SDKs never issue a second time.
func (c *call) subscribe() (*http.Response, error) {
	if !c.loadBody() {
		c.kind = kindMessage // it can be sent only once
		return c.deliver(c.send(c.req.Context(), nil))
	}
	return c.openFeed(c.keepSubscribed)
}

func (c *call) keepSubscribed(fd *feed) {
	var p pace
	for {
		start := time.Now()
		x, f := c.attempt(fd.ctx)
		if f == nil {
			f = fd.relay(x, fd.write)
		}
		if f == nil || c.open == 0 || contextError(fd.ctx) != nil {
			return
		}
		c.stamp(f)
		// A new token can only come from the client.
		if isChallenge(f.status, f.header) || !c.acked && (f.final || !c.isTransient(fd.ctx, f)) {
			c.giveUp(f)
			resp, err := c.deliverFailure(f)
			if !fd.offer(head{resp, err}) {
				fd.write(asEvents(c.errorResponses(f)...))
			}
			return
		}
		fd.open()
		wait := p.next(f, time.Since(start), c.serverRetry)
		c.emit(EventReconnect, f, wait)
		if sleep(fd.ctx, wait) != nil {
			return
		}
		c.renameRequests()
	}
}

// inboundSubscription makes the notifications of a re-issued subscription those
// of the client's own.
func (c *call) inboundSubscription(m *message, msg []byte) []byte {
	if m.method == methodAcknowledged {
		if c.acked {
			return nil
		}
		c.acked = true
	}
	w := &c.wants[0]
	if w.wire == w.id {
		return msg
	}
	for _, path := range []string{subscriptionIDPath, "requestId"} {
		if id := gjson.GetBytes(msg, "params."+path); sameID(id.Raw, w.wire) {
			msg = withValue(msg, id, w.id)
		}
	}
	return msg
}
