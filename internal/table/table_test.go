package table

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
)

type value struct{ busy bool }

func (v *value) Busy() bool { return v.busy }

func TestEvictsTheLeastRecentlyUsedThatIsNotBusy(t *testing.T) {
	const idle, used, busy = -1, -2, -3
	var table Table[int, value]
	table.Put(busy, &value{busy: true})
	table.Ensure(used)
	table.Ensure(idle)
	for key := range 3 * Limit {
		table.Ensure(key)
		table.Get(used)
	}
	assert.LessOrEqual(t, table.size, Limit)
	assert.Nil(t, table.Get(idle))
	for _, key := range []int{used, busy, 3*Limit - 1} {
		assert.NotNil(t, table.Get(key))
	}
}

func TestGrowsWhileAllAreBusy(t *testing.T) {
	var table Table[int, value]
	shared := &value{busy: true}
	for key := range 2 * Limit {
		table.Put(key, shared)
	}
	assert.Equal(t, 2*Limit, table.size)
	shared.busy = false
	for key := range Limit {
		table.Ensure(-1 - key)
	}
	assert.LessOrEqual(t, table.size, Limit)
}

func TestDeleteSparesAReplacement(t *testing.T) {
	var table Table[int, value]
	old, replacement := table.Ensure(1), new(value)
	table.Put(1, replacement)
	table.Delete(1, old)
	assert.Same(t, replacement, table.Get(1))
	table.Delete(1, replacement)
	assert.Zero(t, table.size)
}

func TestConcurrentEnsuresAgree(t *testing.T) {
	var table Table[int, value]
	var wg sync.WaitGroup
	got := make([]*value, 16)
	for i := range got {
		wg.Go(func() { got[i] = table.Ensure(1) })
	}
	wg.Wait()
	for _, v := range got {
		assert.Same(t, got[0], v)
	}
}
