package bridge

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/resilientmcp/resilientmcp/internal/mcptest"
)

func TestCallThatWaitsForALoginDoesNotRunInLostState(t *testing.T) {
	for _, isLost := range []bool{false, true} {
		runAsMachine(t, func(r *rig) {
			r.connect()
			r.send(toolCall(1))
			r.next()

			r.tokenDelay.Store(int64(10 * time.Second))
			r.Next("tools/call", unauthorized)
			r.send(toolCall(2))
			if isLost {
				r.server.Forget()
			}
			r.send(toolCall(3))
			told := r.next()
			for !told.Get("id").Exists() { // a recovery says that the lists may have changed
				told = r.next()
			}
			assert.Equal(t, isLost, told.Get("error.data.stateLost").Bool(), told.Raw)

			waited := r.next()
			assert.Equal(t, isLost, waited.Get("error.data.stateLost").Bool(), waited.Raw)
			assert.False(t, waited.Get("error.data.mayHaveRun").Bool(), waited.Raw)
			assert.Equal(t, isLost, r.server.TakeRuns("k2") == 0)
			r.send(toolCall(4))
			assert.Equal(t, "k4", r.next().Get("result.key").Str)
		})
	}
}

func redirectToLogIn(challenge string) mcptest.Fault {
	return mcptest.ErrorPage(302).With("Location", "https://team.access.test/login").With("WWW-Authenticate", challenge)
}

func TestRedirectWithAChallengeIsA401(t *testing.T) {
	gate := redirectToLogIn(`Cloudflare-Access resource_metadata="https://mcp.test/gate-metadata"`)
	runAsMachine(t, func(r *rig) {
		r.Always("/gate-metadata", mcptest.Respond(200, mcptest.JSON, `{"resource":"https://mcp.test/mcp","authorization_servers":["https://mcp.test"]}`))
		r.Next("initialize", gate)
		r.connect()
		assert.Equal(t, "Bearer token-1", r.last("initialize").Header.Get("Authorization"))
		assert.Len(t, r.Seen("/gate-metadata"), 1)

		r.Next("tools/call", gate)
		r.send(toolCall(1))
		assert.Equal(t, "k1", r.next().Get("result.key").Str)
		assert.Equal(t, "Bearer token-2", r.last("tools/call").Header.Get("Authorization"))
	})
}

func TestRedirectWithoutMetadataIsNoChallenge(t *testing.T) {
	runAsMachine(t, func(r *rig) {
		r.Next("initialize", redirectToLogIn(`Basic realm="gate"`))
		r.send(initialize)
		assert.Contains(t, r.next().Get("error.message").Str, "redirect")
		assert.Empty(t, r.Seen("/token"))
	})
}
