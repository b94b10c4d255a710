package standby

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/answers"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/connection"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
)

// This file ends an outage whose handshake the server has accepted.

const (
	initializedTime = 30 * time.Second

	// refreshTime is how long the lists may take. One that takes longer counts as changed.
	refreshTime = 3 * time.Second
)

// finish completes the handshake, hands the connection over, and tells the host which lists differ.
func (o *outage) finish(a *attempt) {
	o.mu.Lock()
	o.accepted = true
	o.mu.Unlock()
	if !o.isStateless() {
		ctx, cancel := context.WithTimeout(o.ctx, initializedTime)
		_ = a.conn.Send(ctx, newNotification(mcp.Initialized, "")) // the library has logged a failure
		cancel()
	}
	before, lacking := o.refresh(a)
	if !o.owner.goLive(o, a.conn, lacking) {
		a.abandon()
		return
	}
	o.owner.options.Client.Logger.Info("resilientmcp: connected")

	o.mu.Lock()
	maps.Copy(before, o.told)
	for _, l := range lists {
		if before[l] != nil && (o.fresh[l] == nil || !l.hasSameItems(before[l], o.fresh[l])) {
			o.changed = append(o.changed, l.capability)
		}
	}
	o.changed = slices.Compact(o.changed)
	o.stop() // under the lock, so that no list is told from now on
	o.mu.Unlock()

	if !o.isStateless() {
		for _, capability := range o.changes() {
			o.owner.toHost(newNotification(mcp.ListChanged(capability), ""))
		}
	}
}

// refresh asks for each list that has stood for the server's, and returns those as they stood.
// lacking has the methods of the lists that the host was promised, and the server does not declare.
func (o *outage) refresh(a *attempt) (before map[list][]byte, lacking map[string]bool) {
	o.mu.Lock()
	before = maps.Clone(o.told)
	limit := max(refreshTime, time.Until(o.firstListDue)+2*poll) // the first list is answered before the outage ends
	o.mu.Unlock()
	ctx, cancel := context.WithTimeout(connection.Unattended(o.ctx), limit)
	defer cancel()

	lacking = map[string]bool{}
	var fetches sync.WaitGroup
	for _, l := range lists {
		switch {
		case !o.basis.exists():
			before[l] = l.empty(false)
		case before[l] == nil:
			before[l] = o.owner.memory.list(l, o.version).Result
		}
		switch {
		case declares(o.result, l.capability) && !declares(a.answer.Response.ResultObject(), l.capability):
			lacking[l.method] = true
			o.noteFresh(l, l.empty(o.isStateless()))
		case before[l] != nil:
			fetches.Go(func() { o.fetch(ctx, a.conn, l) })
		}
	}
	fetches.Wait()
	return before, lacking
}

func (o *outage) fetch(ctx context.Context, conn *connection.Conn, l list) {
	noteLive := o.owner.guard.expectLive()
	result, err := l.fetch(ctx, conn, o.handshake)
	if err != nil {
		return
	}
	if l == toolList {
		noteLive(result)
	}
	o.noteFresh(l, result)
	o.owner.memory.save(answers.Key{Method: l.method, Version: o.version}, answers.Answer{Result: result})
}

func (o *outage) noteFresh(l list, result []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.fresh[l] = result
}
