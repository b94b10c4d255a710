//go:build realparts

package interop

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/interop/internal/parts"
)

// A site joins a user to a real server behind nginx.
type site struct {
	*user
	server *parts.Server
	nginx  *parts.Process
}

// sessionKinds has one server on each of the other languages' SDKs.
var sessionKinds = []parts.Kind{parts.TypeScript, parts.PythonSSE}

// eachServer runs the case under each SDK, with a real server of each kind.
func eachServer(t *testing.T, kinds []parts.Kind, run func(*testing.T, sdk, *parts.Server)) {
	t.Parallel()
	for _, sdk := range sdks {
		for _, kind := range kinds {
			t.Run(sdk.name+"/"+string(kind), func(t *testing.T) {
				t.Parallel()
				server := parts.StartServer(t, kind)
				defer server.Release() // go-sdk's Close waits for calls
				run(t, sdk, server)
			})
		}
	}
}

// eachSite runs the case under each SDK against each real server, with directives
// in nginx's location block.
func eachSite(t *testing.T, directives string, run func(*testing.T, site)) {
	kinds := []parts.Kind{parts.TypeScript, parts.PythonSSE, parts.PythonJSON}
	eachServer(t, kinds, func(t *testing.T, sdk sdk, server *parts.Server) {
		nginx := parts.StartNginx(t, directives, server.Addr)
		run(t, site{newUser(t, sdk, nginx.URL(), legacy, &http.Transport{}, server.Ran), server, nginx})
	})
}

const workers = 4

// keepBusy has the workers do the job over and over, and returns once all have done
// it. stop ends the work and returns the results.
func (u *user) keepBusy(job func() result) (stop func() []result) {
	busy, cancel := context.WithCancel(u.ctx)
	var started, done sync.WaitGroup
	results := make([][]result, workers)
	started.Add(workers)
	for i := range workers {
		done.Go(func() {
			results[i] = []result{job()}
			started.Done()
			for busy.Err() == nil && !u.t.Failed() {
				results[i] = append(results[i], job())
			}
		})
	}
	stop = func() []result {
		cancel()
		done.Wait()
		return slices.Concat(results...)
	}
	u.t.Cleanup(func() { stop() })
	started.Wait()
	return stop
}

func (r result) lostState() bool { return errors.Is(r.outcome.Err, resilientmcp.ErrStateLost) }

// requireAtMostOnce checks that the call did not run twice, nor at all if its caller
// was told so.
func requireAtMostOnce(t testing.TB, r result, runs int) {
	t.Helper()
	switch {
	case r.err == nil:
		require.Equal(t, r.key, r.text)
		require.Equal(t, 1, runs, "runs of a call that succeeded")
	case r.outcome.MayHaveRun:
		require.LessOrEqual(t, runs, 1, "runs of a call that ended in: %v", r.err)
	default:
		require.Zero(t, runs, "runs of a call that ended in: %v", r.err)
	}
}
