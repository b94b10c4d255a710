package otelresilientmcp

import (
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/resilientmcp/resilientmcp"
)

const (
	other = "_OTHER" // as the semantic conventions spell it

	maxNames    = 100
	maxNameSize = 256
)

// methods are those that an MCP client sends.
var methods = []string{
	"server/discover", "initialize", "ping",
	"tools/list", "tools/call",
	"prompts/list", "prompts/get",
	"resources/list", "resources/templates/list", "resources/read", "resources/subscribe", "resources/unsubscribe",
	"tasks/list", "tasks/get", "tasks/result", "tasks/cancel", "tasks/update",
	"subscriptions/listen", "completion/complete", "logging/setLevel",
	"notifications/initialized", "notifications/cancelled", "notifications/progress",
	"notifications/roots/list_changed", "notifications/tasks/status",
}

// limits keeps the counter's series finite. A model may make up tool names, and
// users may bring their own servers.
type limits struct{ tools, servers nameSet }

// bound returns e with each name either admitted or replaced.
func (l *limits) bound(e resilientmcp.Event) resilientmcp.Event {
	if e.Method != "" && !slices.Contains(methods, e.Method) {
		e.Method = other
	}
	e.Tool, e.Host = l.tools.admit(e.Tool), l.servers.admit(e.Host)
	return e
}

// A nameSet holds the first maxNames names that it is offered.
type nameSet struct {
	mu    sync.Mutex
	names []string
}

// admit returns name if the set holds it or has room for it, and otherwise other.
func (s *nameSet) admit(name string) string {
	if name == "" {
		return ""
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.Index(s.names, name); i >= 0 {
		return s.names[i]
	}
	if len(s.names) == maxNames || len(name) > maxNameSize || !utf8.ValidString(name) {
		return other
	}
	// The name is kept for good, and may be part of a large request or a whole URL.
	name = strings.Clone(name)
	s.names = append(s.names, name)
	return name
}
