// Package inflight owns the count of work under way, which the bridge and the
// proxy wait for before they end.
package inflight

import (
	"context"
	"sync"
	"time"
)

// A Group counts tasks. Unlike a sync.WaitGroup it can be awaited for a limited
// time, and added to meanwhile. The zero Group is empty.
type Group struct {
	mu    sync.Mutex
	count int
	idle  chan struct{} // closed when count comes down to zero
}

// Add counts a task until done is first called.
func (g *Group) Add() (done func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.count == 0 {
		g.idle = make(chan struct{})
	}
	g.count++
	return sync.OnceFunc(g.remove)
}

// Go runs task on a goroutine, and counts it until it returns.
func (g *Group) Go(task func()) {
	done := g.Add()
	go func() {
		defer done()
		task()
	}()
}

func (g *Group) remove() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.count--
	if g.count == 0 {
		close(g.idle)
	}
}

// Wait reports whether the group became empty within limit, and before ctx ended.
func (g *Group) Wait(ctx context.Context, limit time.Duration) bool {
	g.mu.Lock()
	idle := g.idle
	g.mu.Unlock()
	if idle == nil {
		return true
	}
	select {
	case <-idle:
		return true
	case <-time.After(limit):
	case <-ctx.Done():
	}
	return false
}
