package test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/stretchr/testify/require"
)

func TestAStreamThatIsCutAtAnyByteDeliversEachMessageOnce(t *testing.T) {
	messages := []string{notification("a", "{}"), request(`"q"`, "b", "{}"), notification("c", `{"é":1}`)}
	kinds := map[string]struct {
		last string
		want []string
		open func(*client) *openStream
	}{
		"a reply":   {`{"jsonrpc":"2.0","id":7,"result":{}}`, []string{"a", "b", "c", ""}, (*client).openWrite},
		"listening": {notification("d", "{}"), []string{"a", "b", "c", "d"}, (*client).listen},
	}
	for seed := range seeds(4) {
		for kind, tc := range kinds {
			for how, end := range map[string]mcptest.Fault{"a reset": drop, "an orderly end": pause(0)} {
				subtest(t, fmt.Sprint("seed=", seed, "/", kind, "/", how), func(t *testing.T, r *rig) {
					events := newGenerator(seed).numbered(append(slices.Clip(messages), tc.last)...)
					c := r.connect()
					for cut := range len(strings.Join(events[1:], "")) + 1 {
						r.Mend()
						r.Always("tools/call", events.serve(cut, end))
						r.Always("GET", events.serve(cut, end))
						s := tc.open(c)
						elapse(3 * time.Second)
						require.Equal(t, tc.want, s.got("method"), "cut after %q", strings.Join(events[1:], "")[:cut])
						require.Zero(t, s.errorCode(), "cut after %q: %s", strings.Join(events[1:], "")[:cut], s.got("error.message"))
						s.Close()
					}
				})
			}
		}
	}
}
