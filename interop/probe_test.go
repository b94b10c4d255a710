//go:build !oldsdks

package interop

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/resilientmcp/resilientmcp/internal/mcptest"
)

func TestFailedProbeDoesNotDowngrade(t *testing.T) {
	each(t, protocols, func(t *testing.T, r rig) {
		r.expects = modern
		r.Always("server/discover", unavailable)
		c := r.wrapped()
		requireHTTPError(t, r.failToConnect(c), http.StatusServiceUnavailable)
		assert.Empty(t, r.Seen("initialize"))

		r.Mend()
		r.refuseProbe()
		r.connectWith(c)
		r.requireSameSession()
	})
}

// refuseProbe makes a legacy server answer server/discover as one that predates it.
// go-sdk's own answer lists only legacy versions, and mcp-go, bare too, gives up on that.
func (s *server) refuseProbe() {
	if s.protocol == legacy {
		s.Always("server/discover", mcptest.RPCError(http.StatusOK, "$id", -32601, "Method not found"))
	}
}
