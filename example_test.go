package resilientmcp_test

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/resilientmcp/resilientmcp"
)

// A gateway's error page becomes a JSON-RPC error for that call alone. Most
// programs hand the client to an MCP SDK.
func Example() {
	gateway := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "<h1>Bad Gateway</h1>", http.StatusBadGateway)
	}))
	defer gateway.Close()

	client := resilientmcp.NewClient(nil)

	call := `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"send_email"}}`
	resp, err := client.Post(gateway.URL, "application/json", strings.NewReader(call))
	if err != nil {
		log.Panic(err)
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	fmt.Printf("%s\n%s\n", resp.Status, body)
	// Output:
	// 200 OK
	// {"jsonrpc":"2.0","id":1,"error":{"code":-31000,"message":"tools/call failed: the server answered HTTP 502 Bad Gateway; it may have run.","data":{"method":"tools/call","httpStatus":502,"attempts":1,"retryAfterSeconds":0,"mayHaveRun":true}}}
}
