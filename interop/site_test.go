//go:build realparts

package interop

import (
	"net/http"
	"testing"

	"github.com/resilientmcp/resilientmcp/interop/internal/parts"
)

// A site joins a user to a real server behind nginx.
type site struct {
	*user
	server *parts.Server
	nginx  *parts.Process
}

// eachSite runs the case under each SDK against each real server, with directives
// in nginx's location block.
func eachSite(t *testing.T, directives string, run func(*testing.T, site)) {
	t.Parallel()
	for _, sdk := range sdks {
		for _, kind := range []parts.Kind{parts.TypeScript, parts.PythonSSE, parts.PythonJSON} {
			t.Run(sdk.name+"/"+string(kind), func(t *testing.T) {
				t.Parallel()
				server := parts.StartServer(t, kind)
				defer server.Release() // go-sdk's Close waits for calls
				nginx := parts.StartNginx(t, directives, server.Addr)
				run(t, site{newUser(t, sdk, nginx.URL(), legacy, &http.Transport{}, server.Ran), server, nginx})
			})
		}
	}
}
