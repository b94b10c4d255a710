package test

import "fmt"

const (
	origin   = "http://mcp.test"
	endpoint = origin + "/mcp"
	version  = "2025-11-25"
)

const typeForm = "application/x-www-form-urlencoded"

const (
	toolsChanged     = "notifications/tools/list_changed"
	promptsChanged   = "notifications/prompts/list_changed"
	resourcesChanged = "notifications/resources/list_changed"
	resourceUpdated  = "notifications/resources/updated"

	toolsFilter = `{"toolsListChanged":true}`
)

const (
	subscriptionMeta = `{"_meta":{"io.modelcontextprotocol/subscriptionId":$id}}`
	acknowledged     = "notifications/subscriptions/acknowledged"
)

// plainWrite has the params of [client.write].
const plainWrite = `{"name":"write","arguments":{"key":"k"}}`

const response7 = `{"jsonrpc":"2.0","id":7,"result":{"a":1}}`

const progress = `{"jsonrpc":"2.0","method":"notifications/progress","params":{"progress":1}}`

// The params of calls that continue an operation.
var continuations = map[string]string{
	"requestState":   `{"name":"write","arguments":{"key":"k"},"requestState":"abc"}`,
	"inputResponses": `{"name":"write","arguments":{"key":"k"},"inputResponses":{"q":{"action":"accept"}}}`,
}

func request(id, method, params string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"method":%q,"params":%s}`, id, method, params)
}

func notification(method, params string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","method":%q,"params":%s}`, method, params)
}

func event(data string) string { return "data: " + data + "\n\n" }

func news(method string) string { return event(notification(method, "{}")) }

// progressed is a progress notification for a call of writeWithProgress.
func progressed(n float64) string {
	return event(notification("notifications/progress", fmt.Sprintf(`{"progressToken":"p","progress":%v}`, n)))
}
