package resilientmcptest

import (
	"io"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/broadcast"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
)

const (
	// listenerWait is how long a client has to open its listening stream, which mcp-go does in the background.
	listenerWait = 100 * time.Millisecond

	// noticeWait is how long a client has to close a reply that has been cut.
	noticeWait = time.Second
)

// A watchedTransport knows which requests are open on the client's side. A test that went on
// before the client had seen its stream cut would pass only by luck.
type watchedTransport struct {
	*http.Transport
	listening broadcast.Signal

	mu   sync.Mutex
	open map[chan struct{}]bool // Each channel is closed when its request ends. The value is true of a listening stream.
}

func watch(base *http.Transport) *watchedTransport {
	return &watchedTransport{Transport: base, open: map[chan struct{}]bool{}}
}

func (t *watchedTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	ended := make(chan struct{})
	t.note(ended, false)
	end := sync.OnceFunc(func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.open, ended)
		close(ended)
	})
	resp, err := t.Transport.RoundTrip(req)
	if err != nil {
		end()
		return nil, err
	}
	listens := req.Method == http.MethodGet || req.Header.Get("Mcp-Method") == mcp.SubscriptionsListen
	if listens && mcp.MediaType(resp.Header) == mcp.SSE {
		t.note(ended, true)
		t.listening.Fire()
	}
	resp.Body = watchedBody{resp.Body, end}
	return resp, nil
}

func (t *watchedTransport) note(request chan struct{}, listens bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.open[request] = listens
}

// awaitListener returns once a listening stream is open, or none is likely to be.
func (t *watchedTransport) awaitListener() {
	opened := t.listening.Next()
	t.mu.Lock()
	isOpen := slices.Contains(slices.Collect(maps.Values(t.open)), true)
	t.mu.Unlock()
	if isOpen {
		return
	}
	select {
	case <-opened:
	case <-time.After(listenerWait):
	}
}

// openRequests returns a channel for each, which is closed when it ends.
func (t *watchedTransport) openRequests() []chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Keys(t.open))
}

func awaitEnd(requests []chan struct{}) {
	timeout := time.After(noticeWait)
	for _, ended := range requests {
		select {
		case <-ended:
		case <-timeout:
			return
		}
	}
}

type watchedBody struct {
	io.ReadCloser
	end func()
}

func (b watchedBody) Close() error {
	defer b.end()
	return b.ReadCloser.Close()
}
