package interop

import (
	"context"
	"errors"
	"net/http"
)

// An sdk makes the client of one MCP SDK look like any other.
type sdk struct {
	name string

	// flattens is set if the SDK keeps only the text of a transport's error.
	flattens bool

	// connect opens a session that listens to the server, and tells heard of each
	// notification and question: "progress 1", "tools changed", "updated URI" or
	// "asked MESSAGE". It answers every question with the name "Ada". e is the
	// server's protocol, for an SDK that cannot listen without knowing it.
	connect func(ctx context.Context, url string, p protocol, c *http.Client, heard chan<- string) (session, error)
}

var (
	goSDK = sdk{"go-sdk", goSDKFlattens, connectGoSDK}
	mcpGo = sdk{"mcp-go", false, connectMCPGo}
	sdks  = []sdk{goSDK, mcpGo}
)

// A protocol is a family of MCP's versions.
type protocol string

const (
	legacy protocol = "legacy" // initialize and sessions
	modern protocol = "2026-07-28"
)

type session interface {
	list(ctx context.Context) (tools []string, err error)
	call(ctx context.Context, tool string, args arguments) (text string, err error)
	ping(ctx context.Context) error
	version() string
	Close() error
}

// arguments are what every tool of every test server takes.
type arguments struct {
	Key  string `json:"key"`            // names the call in the server's count of runs
	Hold bool   `json:"hold,omitempty"` // the tool ends only when the test releases it
}

var errNoContent = errors.New("the result has no content")

var answer = map[string]any{"name": "Ada"}

// An inbox collects what a session hears. It never blocks the SDK in these tests.
type inbox chan string

func newInbox() inbox { return make(inbox, 1024) }

// await discards what comes before want, and reports false if ctx ends first.
func (in inbox) await(ctx context.Context, want string) bool {
	for {
		select {
		case got := <-in:
			if got == want {
				return true
			}
		case <-ctx.Done():
			return false
		}
	}
}
