// Package table provides a bounded map whose readers take no lock.
package table

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
)

// Limit is how many entries a Table keeps, unless more than that are busy.
const Limit = 16384

// sweepSize is how many entries one sweep evicts. Evicting many at a time
// spreads the cost of finding the least recently used.
const sweepSize = Limit / 8

// A Table is a concurrent map that forgets its least recently used entries when
// it is full. A value with a Busy method stays for as long as that reports true,
// and one with a EvictFirst method goes before all others while that does.
// The zero Table is empty and ready.
type Table[K comparable, V any] struct {
	entries sync.Map                    // K to *entry[K, V]
	newest  atomic.Pointer[entry[K, V]] // newest spares the lookup where a table has one user.
	clock   atomic.Int64                // ticks on insertion only, so that readers seldom write

	mu      sync.Mutex // held to insert or delete
	size    int
	sweepAt int // above Limit while busy entries fill the table
}

type entry[K comparable, V any] struct {
	key   K
	value *V
	used  atomic.Int64
}

// Get returns the value for key, or nil.
func (t *Table[K, V]) Get(key K) *V {
	e := t.newest.Load()
	if e == nil || e.key != key {
		found, ok := t.entries.Load(key)
		if !ok {
			return nil
		}
		e = found.(*entry[K, V])
	}
	if now := t.clock.Load(); e.used.Load() != now {
		e.used.Store(now)
	}
	return e.value
}

// Ensure returns the value for key, first adding a zero one if there is none.
func (t *Table[K, V]) Ensure(key K) *V {
	if v := t.Get(key); v != nil {
		return v
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	v := t.Get(key)
	if v == nil {
		v = new(V)
		t.put(key, v)
	}
	return v
}

// Put sets the value for key.
func (t *Table[K, V]) Put(key K, v *V) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.put(key, v)
}

// Delete removes key if its value is still v.
func (t *Table[K, V]) Delete(key K, v *V) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.Get(key) == v && v != nil {
		t.newest.Store(nil)
		t.entries.Delete(key)
		t.size--
	}
}

func (t *Table[K, V]) put(key K, v *V) {
	if t.size >= max(t.sweepAt, Limit) {
		t.sweep()
	}
	e := &entry[K, V]{key: key, value: v}
	e.used.Store(t.clock.Add(1))
	if _, replaced := t.entries.Swap(key, e); !replaced {
		t.size++
	}
	t.newest.Store(e)
}

func (t *Table[K, V]) sweep() {
	t.newest.Store(nil)
	type candidate struct {
		key  any
		used int64
	}
	idle := make([]candidate, 0, t.size)
	for key, found := range t.entries.Range {
		e := found.(*entry[K, V])
		if v, ok := any(e.value).(interface{ Busy() bool }); ok && v.Busy() {
			e.used.Store(t.clock.Load())
			continue
		}
		used := e.used.Load()
		if v, ok := any(e.value).(interface{ EvictFirst() bool }); ok && v.EvictFirst() {
			used -= t.clock.Load()
		}
		idle = append(idle, candidate{key, used})
	}
	slices.SortFunc(idle, func(a, b candidate) int { return cmp.Compare(a.used, b.used) })
	for _, c := range idle[:min(len(idle), t.size-(Limit-sweepSize))] {
		t.entries.Delete(c.key)
		t.size--
	}
	t.sweepAt = t.size + sweepSize
}
