// Package mcp holds the protocol's vocabulary: its methods, header names and media
// types, and what each of them implies. It has no state, and knows nothing of
// faults or of what the transport does about them.
package mcp

import (
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// FirstStatelessVersion is the first protocol version without sessions, the GET
// stream and notifications/cancelled. Versions are dates, so they compare as strings.
const FirstStatelessVersion = "2026-07-28"

// IsVersion reports whether s has the form of a protocol version.
func IsVersion(s string) bool {
	_, err := time.Parse(time.DateOnly, s)
	return err == nil
}

// The methods that the transport treats specially.
const (
	Discover            = "server/discover"
	Initialize          = "initialize"
	Initialized         = "notifications/initialized"
	Cancelled           = "notifications/cancelled"
	Progress            = "notifications/progress"
	Ping                = "ping"
	CallTool            = "tools/call"
	ListTools           = "tools/list"
	ToolsChanged        = "notifications/tools/list_changed"
	Updated             = "notifications/resources/updated"
	SetLevel            = "logging/setLevel"
	SubscribeResource   = "resources/subscribe"
	UnsubscribeResource = "resources/unsubscribe"
	SubscriptionsListen = "subscriptions/listen"
	Acknowledged        = "notifications/subscriptions/acknowledged"
)

// Lists names what a server can declare, list and report changes of.
var Lists = [...]string{"tools", "prompts", "resources"}

// A method is one that MCP clients send.
type method struct {
	name string
	read bool // Running it twice does no harm.
}

var methods = func() map[string]method {
	reads := []string{
		Discover, Initialize, Initialized, Cancelled, Ping,
		ListTools, "resources/list", "resources/templates/list", "prompts/list", "tasks/list", "skills/list",
		"resources/read", "resources/directory/read", "prompts/get", "completion/complete",
		"tasks/get", "tasks/result", "skills/get",
		SubscribeResource, UnsubscribeResource, SubscriptionsListen, SetLevel,
	}
	writes := []string{
		CallTool, "tasks/cancel", "tasks/update",
		Progress, "notifications/roots/list_changed", "notifications/tasks/status",
	}
	table := map[string]method{}
	for i, name := range slices.Concat(reads, writes) {
		table[name] = method{name, i < len(reads)}
	}
	return table
}()

// MethodName returns b as a string, without allocating for MCP's own methods.
func MethodName(b []byte) string {
	if string(b) == CallTool {
		return CallTool
	}
	if m, ok := methods[string(b)]; ok {
		return m.name
	}
	return string(b)
}

// IsMethod reports whether MCP defines the method for clients to send.
func IsMethod(name string) bool { return methods[name].name != "" }

// IsRead reports whether running the method twice does no harm.
func IsRead(name string) bool { return methods[name].read || strings.HasSuffix(name, "/list") }

// HasEmptyResult reports whether the method's result says nothing but "done".
func HasEmptyResult(name string) bool {
	return name == Ping || name == SetLevel || name == SubscribeResource || name == UnsubscribeResource
}

// ConcernsSession reports whether a server's message is about the session as a
// whole, and so says nothing of the request on whose stream it came.
func ConcernsSession(name string) bool {
	return name == Ping || name == Updated || strings.HasSuffix(name, "/list_changed")
}

// ListChanged returns the notification for a change of one of the [Lists].
func ListChanged(list string) string { return "notifications/" + list + "/list_changed" }

// DeclaredChanges returns the list_changed notifications that an initialize result declares.
func DeclaredChanges(result []byte) (notifications []string) {
	for _, list := range Lists {
		if gjson.GetBytes(result, "capabilities."+list+".listChanged").Type == gjson.True {
			notifications = append(notifications, ListChanged(list))
		}
	}
	return notifications
}

// CheckMethod returns a harmless method that shows whether a session lives, given
// its initialize result. Ping comes last, for some servers answer it without a session.
func CheckMethod(result []byte) string {
	for _, list := range Lists {
		if gjson.GetBytes(result, "capabilities."+list).IsObject() {
			return methods[list+"/list"].name
		}
	}
	return Ping
}
