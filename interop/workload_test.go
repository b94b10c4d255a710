//go:build realparts

package interop

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/require"
)

const (
	callers     = 20
	callsEach   = 50
	warmUpCalls = 200
)

// A timedCall is a result, with the times at which its caller began and learnt of it.
type timedCall struct {
	result
	began, ended time.Time
}

// A workload is callers that share a go-sdk session.
type workload struct {
	ctx      context.Context
	url      string
	client   *http.Client
	calls    []timedCall
	callers  sync.WaitGroup
	begun    atomic.Int64
	underWay chan struct{} // closed when warmUpCalls calls have begun

	mu      sync.Mutex
	session session
}

// startWorkload starts the callers, each of which begins one call in each interval at most.
func startWorkload(b *testing.B, url string, client *http.Client, interval time.Duration) *workload {
	ctx, cancel := context.WithTimeout(b.Context(), patience)
	b.Cleanup(cancel)
	w := &workload{ctx: ctx, url: url, client: client, calls: make([]timedCall, callers*callsEach), underWay: make(chan struct{})}
	require.NoError(b, w.replace(nil))

	for caller := range callers {
		w.callers.Go(func() {
			time.Sleep(interval * time.Duration(caller) / callers) // so that they are out of step
			for i := range callsEach {
				next := time.After(interval)
				w.calls[caller*callsEach+i] = w.call()
				<-next
			}
		})
	}
	return w
}

// call makes one call. If the session has died, it opens another, as a careful program would.
func (w *workload) call() timedCall {
	if w.begun.Add(1) == warmUpCalls {
		close(w.underWay)
	}
	w.mu.Lock()
	s := w.session
	w.mu.Unlock()

	began := time.Now()
	r := callWork(w.ctx, s, arguments{Key: rand.Text()})
	ended := time.Now()
	if errors.Is(r.err, mcp.ErrConnectionClosed) {
		_ = w.replace(s) // If the server is still down, the next call tries again.
	}
	return timedCall{r, began, ended}
}

// replace opens a session in place of dead, unless another caller has done so.
func (w *workload) replace(dead session) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.session != dead {
		return nil
	}
	s, err := goSDK.connect(w.ctx, w.url, legacy, w.client, newInbox())
	if err == nil {
		w.session = s
	}
	return err
}

// wait returns the calls when all have ended, and closes the session.
func (w *workload) wait() []timedCall {
	w.callers.Wait()
	_ = w.session.Close() // a dead session reports its cause again
	w.client.CloseIdleConnections()
	return w.calls
}
