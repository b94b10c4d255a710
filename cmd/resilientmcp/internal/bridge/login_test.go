package bridge

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/resilientmcp/resilientmcp/internal/bubble"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
)

func TestCallThatWaitsForALoginDoesNotRunInLostState(t *testing.T) {
	for _, isLost := range []bool{false, true} {
		home := t.TempDir()
		for _, variable := range []string{"HOME", "XDG_CONFIG_HOME", "AppData"} {
			t.Setenv(variable, home)
		}
		bubble.Test(t, func(t *testing.T) {
			r := newRig(t)
			machine := &r.config.Login
			machine.ClientCredentials, machine.ClientID, machine.ClientSecret, machine.PrivateNetwork = true, "job", "secret", true
			r.start(r.stdout)
			r.connect()
			r.send(toolCall(1))
			r.next()

			r.Always("GET", mcptest.ErrorPage(404)) // there is no metadata
			r.Next("/token", mcptest.After(10*time.Second, mcptest.Respond(200, mcptest.JSON, `{"access_token":"t","token_type":"bearer"}`)))
			r.Next("tools/call", mcptest.ErrorPage(401).With("WWW-Authenticate", "Bearer"))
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
