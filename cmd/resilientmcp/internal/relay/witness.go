package relay

import (
	"cmp"
	"net/http"
	"slices"
	"sync"

	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/redact"
)

// A witness is a RoundTripper that notes the secrets of the requests that are refused,
// as they were sent. A token or an HTTP+SSE endpoint is added beneath the library, and
// shows nowhere else.
type witness struct{ base http.RoundTripper }

func (w witness) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := w.base.RoundTrip(req)
	if err != nil || resp.StatusCode < http.StatusBadRequest {
		return resp, err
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
	secrets redact.Secrets
}

func (s *sentSecrets) add(req *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := s.secrets.WithRequest(req).WithValues(req.Header.Values(mcp.HeaderSession)...)
	slices.Sort(all)
	s.secrets = slices.Compact(all) // a listening stream may be refused without end
}

func (s *sentSecrets) get() redact.Secrets {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.secrets)
}
