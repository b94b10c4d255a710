package relay

import (
	"cmp"
	"net/http"
	"slices"
	"sync"

	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/redact"
)

// A witness is a RoundTripper that notes the secrets of requests
// as they were sent. A token or an HTTP+SSE endpoint is added beneath the library, and
// shows nowhere else.
type witness struct{ base http.RoundTripper }

func (w witness) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := w.base.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	if sent, ok := req.Context().Value(sentSecretsKey{}).(*sentSecrets); ok {
		sent.add(cmp.Or(resp.Request, req))
	}
	return resp, nil
}

func (w witness) CloseIdleConnections() { (&http.Client{Transport: w.base}).CloseIdleConnections() }

type sentSecretsKey struct{}

// sentSecrets holds what a witness has noted of one Request.
type sentSecrets struct {
	mu      sync.Mutex
	latest  *http.Request // is searched only if need be, which spares a call that succeeds
	earlier redact.Secrets
}

func (s *sentSecrets) add(req *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.earlier, s.latest = s.all(), req
}

func (s *sentSecrets) get() redact.Secrets {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.all()
}

func (s *sentSecrets) all() redact.Secrets {
	if s.latest == nil {
		return nil
	}
	all := slices.Clone(s.earlier).WithRequest(s.latest).WithValues(s.latest.Header.Values(mcp.HeaderSession)...)
	slices.Sort(all)
	return slices.Compact(all) // a listening stream may be reopened without end
}
