package inflight

import (
	"context"
	"testing"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/bubble"
	"github.com/stretchr/testify/assert"
)

func TestWaitCoversTasksAddedMeanwhile(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		var g Group
		assert.True(t, g.Wait(t.Context(), time.Hour))

		first := g.Add()
		time.AfterFunc(time.Second, func() {
			time.AfterFunc(time.Second, g.Add())
			first()
			first()
		})
		start := time.Now()
		assert.True(t, g.Wait(t.Context(), time.Hour))
		assert.Equal(t, 2*time.Second, time.Since(start))
	})
}

func TestWaitGivesUp(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		var g Group
		g.Add()
		start := time.Now()
		assert.False(t, g.Wait(t.Context(), time.Second))

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		assert.False(t, g.Wait(ctx, time.Hour))
		assert.Equal(t, 2*time.Second, time.Since(start))
	})
}
