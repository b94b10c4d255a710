//go:build realparts

package interop

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/interop/internal/parts"
)

const (
	// HAProxy sends a request to another server if the first closes without an answer. It can
	// do so only with a request that it had whole before it began to send.
	failOver = `
    option http-buffer-request
    retries 3
    retry-on conn-failure empty-response
    option redispatch 1`

	affinity = `
    stick-table type string len 64 size 1k
    stick store-response res.hdr(Mcp-Session-Id)
    stick match req.hdr(Mcp-Session-Id)`
)

// One server runs the call and dies. HAProxy hands the call to the other, whose "session not
// found" is all that the client sees. That is no proof that the call did not run.
func TestHAProxyFailsOverInMidCall(t *testing.T) {
	t.Parallel()
	// With stateless tools, no loss of state stands in the way of a second copy.
	stateless := []resilientmcp.Option{resilientmcp.WithStatelessTools()}
	for name, tt := range map[string]struct {
		directives string
		opts       []resilientmcp.Option
	}{
		"affinity":                     {failOver + affinity, nil},
		"affinity, stateless tools":    {failOver + affinity, stateless},
		"no affinity":                  {failOver, nil},
		"no affinity, stateless tools": {failOver, stateless},
	} {
		t.Run(name, func(t *testing.T) {
			eachReplicaSet(t, parts.PythonJSON, tt.directives, func(t *testing.T, s replicaSet) {
				s.connect(tt.opts...)
				r := s.killInMidCall()
				s.requireFailure(r, 1)
				requireHTTPError(t, r.outcome.Err, http.StatusNotFound)

				// Without affinity, one refusal does not show that the session is lost. A read finds that out.
				_, err := s.list(s.ctx)
				require.NoError(t, err)
				if tt.opts == nil && !r.lostState() {
					s.requireStateLost(s.work())
				}
				s.requireAlive()
			})
		})
	}
}

// WithTrustedGateways says that no gateway retries. Behind one that does, it is wrong.
func TestHAProxyThatFailsOverMustNotBeTrusted(t *testing.T) {
	eachReplicaSet(t, parts.PythonJSON, failOver+affinity, func(_ *testing.T, s replicaSet) {
		s.connectTrusting()
		s.requireSuccess(s.killInMidCall(), 2)
	})
}
