package examples_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/resilientmcptest"
)

// No SDK is needed. A hand-written client gets resends and session recovery, and a
// failed call reaches it as the JSON-RPC error that it already handles.
func Example_plainHTTP() {
	server := startServer()
	defer server.Close()

	c := &plainClient{http: resilientmcp.NewClient(nil), endpoint: server.URL}
	if _, err := c.call("initialize", object{
		"protocolVersion": "2025-03-26",
		"capabilities":    object{},
		"clientInfo":      object{"name": "example", "version": "1"},
	}); err != nil {
		panic(err)
	}
	if _, err := c.post(object{"jsonrpc": "2.0", "method": "notifications/initialized"}); err != nil {
		panic(err)
	}

	server.Next("tools/call", resilientmcptest.Status(http.StatusServiceUnavailable))
	_, err := c.call("tools/call", object{"name": "charge"})
	fmt.Println(err)

	// The first tool call after a restart tells of the loss, and the next one runs.
	server.Redeploy(0)
	_, err = c.call("tools/call", object{"name": "search"})
	fmt.Println(err)

	result, err := c.call("tools/call", object{"name": "search"})
	if err != nil {
		panic(err)
	}
	fmt.Printf("%s\n", result)

	// Output:
	// error -31000: tools/call failed: the server answered HTTP 503 Service Unavailable; it may have run.
	// error -31000: tools/call failed: the server has lost the session, and whatever earlier calls set up in it; this call did not run, but check whether the earlier one that failed took effect before you repeat it.
	// {"content":[{"type":"text","text":"found tea"}]}
}

type object = map[string]any

// A plainClient makes one call at a time, to a server that answers with JSON or
// with a single SSE event.
type plainClient struct {
	http     *http.Client
	endpoint string
	session  string
	lastID   int
}

func (c *plainClient) call(method string, params object) (json.RawMessage, error) {
	c.lastID++
	body, err := c.post(object{"jsonrpc": "2.0", "id": c.lastID, "method": method, "params": params})
	if err != nil {
		return nil, err
	}
	for line := range bytes.Lines(body) {
		if data, ok := bytes.CutPrefix(line, []byte("data:")); ok {
			body = data
		}
	}
	var response struct {
		Result json.RawMessage
		Error  *struct {
			Code    int
			Message string
		}
	}
	if err := json.Unmarshal(body, &response); err != nil {
		return nil, err
	}
	if e := response.Error; e != nil {
		return nil, fmt.Errorf("error %d: %s", e.Code, e.Message)
	}
	return response.Result, nil
}

func (c *plainClient) post(message object) ([]byte, error) {
	body, err := json.Marshal(message)
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequest(http.MethodPost, c.endpoint, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Accept", "application/json, text/event-stream")
	if c.session != "" {
		req.Header.Set("Mcp-Session-Id", c.session)
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode >= 300 {
		return nil, fmt.Errorf("the server answered %s", resp.Status)
	}
	if id := resp.Header.Get("Mcp-Session-Id"); id != "" {
		c.session = id
	}
	return io.ReadAll(resp.Body)
}
