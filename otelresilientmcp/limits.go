package otelresilientmcp

import (
	"slices"
	"strings"
	"sync"
	"unicode/utf8"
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
	"resources/list", "resources/templates/list", "resources/read", "resources/directory/read",
	"resources/subscribe", "resources/unsubscribe",
	"tasks/list", "tasks/get", "tasks/result", "tasks/cancel", "tasks/update",
	"skills/list", "skills/get",
	"subscriptions/listen", "completion/complete", "logging/setLevel",
	"notifications/initialized", "notifications/cancelled", "notifications/progress",
	"notifications/roots/list_changed", "notifications/tasks/status",
}

// admitMethod returns method if MCP defines it, and otherwise other.
func admitMethod(method string) string {
	if method == "" {
		return ""
	}
	i := slices.Index(methods, method)
	if i < 0 {
		return other
	}
	return methods[i]
}

// A nameSet holds the first maxNames names that it is offered, and so keeps a
// metric's series finite. A model may make up tool names, and users may bring
// their own servers.
type nameSet struct {
	mu    sync.Mutex
	names map[string]string // from a name to the set's own copy
}

// admit returns name if the set holds it or has room for it, and otherwise other.
func (s *nameSet) admit(name string) string {
	if name == "" {
		return ""
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if held, ok := s.names[name]; ok {
		return held
	}
	if len(s.names) == maxNames || len(name) > maxNameSize || !utf8.ValidString(name) {
		return other
	}
	if s.names == nil {
		s.names = map[string]string{}
	}
	// The name is kept for good, and may be part of a large request or a whole URL.
	name = strings.Clone(name)
	s.names[name] = name
	return name
}
