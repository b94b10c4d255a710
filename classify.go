package resilientmcp

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// A kind of request has its own way to fail.
type kind uint8

const (
	kindOther     kind = iota // not ours to touch
	kindMessage               // a request, notification, response or batch
	kindHandshake             // server/discover or initialize
	kindListen                // the GET stream
	kindResume                // the client's own GET for the rest of a reply
	kindSubscribe             // subscriptions/listen
	kindDelete                // the end of a session
	kindOAuth
)

const (
	methodDiscover     = "server/discover"
	methodInitialize   = "initialize"
	methodInitialized  = "notifications/initialized"
	methodCancelled    = "notifications/cancelled"
	methodPing         = "ping"
	methodCallTool     = "tools/call"
	methodListTools    = "tools/list"
	methodToolsChanged = "notifications/tools/list_changed"
	methodSetLevel     = "logging/setLevel"
	methodSubscribe    = "resources/subscribe"
	methodUnsubscribe  = "resources/unsubscribe"
	methodListen       = "subscriptions/listen"
	methodAcknowledged = "notifications/subscriptions/acknowledged"
)

// A methodInfo describes a method that MCP clients send.
type methodInfo struct {
	name string
	safe bool // to run twice
}

var methods = func() map[string]methodInfo {
	safe := []string{
		methodDiscover, methodInitialize, methodInitialized, methodCancelled, methodPing,
		methodListTools, "resources/list", "resources/templates/list", "prompts/list", "tasks/list",
		"resources/read", "prompts/get", "completion/complete", "tasks/get",
		methodSubscribe, methodUnsubscribe, methodListen, methodSetLevel,
	}
	unsafe := []string{
		methodCallTool, "tasks/result", "tasks/cancel", "tasks/update",
		"notifications/progress", "notifications/roots/list_changed", "notifications/tasks/status",
	}
	table := map[string]methodInfo{}
	for i, name := range slices.Concat(safe, unsafe) {
		table[name] = methodInfo{name, i < len(safe)}
	}
	return table
}()

// methodName returns b as a string, without allocating for MCP's own methods.
func methodName(b []byte) string {
	if string(b) == methodCallTool {
		return methodCallTool
	}
	if m, ok := methods[string(b)]; ok {
		return m.name
	}
	return string(b)
}

// classify returns the call that req starts, or nil if req is not ours to touch.
// Either way the request that it returns replaces req, whose body it may have read.
func (t *Transport) classify(req *http.Request) (*call, *http.Request, error) {
	if req.URL == nil || req.Header == nil {
		return nil, req, nil // for the base to refuse
	}
	c := calls.Get().(*call)
	c.t, c.req, c.origin, c.endpointKey = t, req, req, endpointDigest(req)
	c.endpoint = t.endpoints.Get(c.endpointKey)
	c.sessionID = first(req.Header, headerSession)

	var err error
	switch req.Method {
	case http.MethodGet, "":
		c.kind = c.classifyGET()
	case http.MethodDelete:
		if c.sessionID != "" {
			c.kind = kindDelete
		}
	case http.MethodPost:
		c.kind, err = c.classifyPOST()
	}
	if err != nil || c.kind == kindOther {
		defer c.recycle()
		return nil, c.req, err
	}
	c.unsent = c.req.Body
	return c, c.req, nil
}

func (c *call) classifyGET() kind {
	h := c.req.Header
	switch {
	case c.t.allOAuth || isOAuthMetadata(c.req.URL):
		c.safeOAuth = true
		return kindOAuth
	case !accepts(h, typeSSE):
		return kindOther
	case c.sessionID != "" || c.endpoint.speaks(protocolStreamable) || isOurEventID(first(h, headerLastEvent)):
		return kindListen
	}
	return kindOther // maybe an HTTP+SSE client, which an idle stream would hang
}

func (c *call) classifyPOST() (kind, error) {
	h := c.req.Header
	if c.req.Body == nil || c.req.Body == http.NoBody {
		return kindOther, nil
	}
	contentType, marked := mediaType(first(h, "Content-Type")), hasMCPHeaders(h)
	if contentType == typeForm && !marked {
		return c.classifyForm()
	}
	// A body with no GetBody may be a duplex stream, on which a peek would wait for ever.
	mayBeJSON := marked || contentType == typeJSON ||
		c.req.GetBody != nil && (contentType == "" || contentType == "text/plain" || strings.Contains(contentType, "json"))
	if !mayBeJSON {
		return kindOther, nil
	}
	ok, err := c.peekBody(marked)
	if !ok {
		return kindOther, err
	}
	k := c.classifyMessages(marked)
	// An HTTP+SSE client ignores the body of a reply, so an error there would hang it.
	if k == kindOther || k == kindMessage && c.endpoint.speaks(protocolHTTPSSE) && !accepts(h, typeSSE) {
		return kindOther, nil
	}
	return k, c.makeReplayable()
}

func (c *call) classifyMessages(marked bool) kind {
	if m := &c.msgs[0]; !c.batch && !m.isRPC && (m.registration || c.t.allOAuth) {
		c.msgs = nil
		return kindOAuth
	}
	for i := range c.msgs {
		m := &c.msgs[i]
		if !m.isRPC || m.id != "" && !validID(m.id) {
			return kindOther
		}
		marked = marked || c.isMCPMethod(i)
	}
	m := &c.msgs[0]
	switch {
	case !marked:
		return kindOther
	case c.batch || !m.isRequest():
		return kindMessage
	case m.method == methodDiscover || m.method == methodInitialize:
		return kindHandshake
	case m.method == methodListen:
		return kindSubscribe
	}
	return kindMessage
}

func (c *call) isMCPMethod(i int) bool {
	method := c.msgs[i].method
	if strings.HasPrefix(method, "tasks/") {
		// A2A has methods of the same names, but calls the parameter "id".
		return c.param(i, "taskId").Exists()
	}
	return methods[method].name != ""
}

// repeatable reports whether the call may be sent again though it may have run.
func (c *call) repeatable() bool {
	if c.kind == kindOAuth {
		return c.safeOAuth
	}
	if !c.loadBody() {
		return false
	}
	for i, m := range c.msgs {
		safe := methods[m.method].safe || strings.HasSuffix(m.method, "/list") ||
			m.method == methodCallTool && c.repeatableTool(c.param(i, "name").Str)
		// A retry with the user's input continues an operation that is under way.
		if !safe || given(c.param(i, "inputResponses")) || given(c.param(i, "requestState")) {
			return false
		}
	}
	return true
}

func given(r gjson.Result) bool { return r.Type != gjson.Null }

func (c *call) repeatableTool(name string) bool {
	return c.req.Context().Value(repeatableKey{}) != nil ||
		slices.ContainsFunc(c.t.repeatableTools, func(f func(*url.URL, string) bool) bool { return f(c.req.URL, name) }) ||
		c.t.trustHints && c.ledger().hinted(name)
}
