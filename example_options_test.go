package resilientmcp_test

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/resilientmcp/resilientmcp"
)

// A read is resent, so its caller sees no fault. A tool call may have run, so it fails.
func ExampleNewClient() {
	ctx := context.Background()
	badGateway := failWith(http.StatusBadGateway, "<h1>Bad Gateway</h1>")
	server := scriptedServer(badGateway, answerWith(`{"tools":[]}`), badGateway)
	defer server.Close()

	client := resilientmcp.NewClient(nil)

	fmt.Println(invoke(ctx, client, server.URL, "tools/list", `{}`))
	fmt.Println(invokeTool(ctx, client, server.URL, "charge"))
	// Output:
	// ok
	// tools/call failed: the server answered HTTP 502 Bad Gateway; it may have run.
}

// Start from NewBaseTransport to change a setting of the connections, such as the
// certificate authorities to trust.
func ExampleNewBaseTransport() {
	server := httptest.NewTLSServer(answerWith(`{}`))
	defer server.Close()
	roots := x509.NewCertPool()
	roots.AddCert(server.Certificate())

	base := resilientmcp.NewBaseTransport()
	base.TLSClientConfig.RootCAs = roots
	client := resilientmcp.NewClient(base)

	fmt.Println(invokeTool(context.Background(), client, server.URL, "search"))
	// Output: ok
}

// One client serves two servers of one host, and resends the tools of only one.
func ExampleForEndpoint() {
	ctx := context.Background()
	badGateway := failWith(http.StatusBadGateway, "")
	server := scriptedServer(badGateway, badGateway)
	defer server.Close()

	isDocs := func(u *url.URL) bool { return u.Path == "/docs/mcp" }
	client := resilientmcp.NewClient(nil,
		resilientmcp.ForEndpoint(isDocs, resilientmcp.WithName("docs"), resilientmcp.WithRepeatableTools("query")),
	)

	fmt.Println(invokeTool(ctx, client, server.URL+"/database/mcp", "query"))
	fmt.Println(invokeTool(ctx, client, server.URL+"/docs/mcp", "query"))
	// Output:
	// tools/call failed: the server answered HTTP 502 Bad Gateway; it may have run.
	// ok
}

func ExampleWithRepeatableTools() {
	ctx := context.Background()
	timeout := failWith(http.StatusGatewayTimeout, "")
	server := scriptedServer(timeout, timeout)
	defer server.Close()

	client := resilientmcp.NewClient(nil, resilientmcp.WithRepeatableTools("search"))

	fmt.Println(invokeTool(ctx, client, server.URL, "charge"))
	fmt.Println(invokeTool(ctx, client, server.URL, "search"))
	// Output:
	// tools/call failed: the server answered HTTP 504 Gateway Timeout; it may have run.
	// ok
}

func ExampleRepeatable() {
	server := scriptedServer(failWith(http.StatusGatewayTimeout, ""))
	defer server.Close()

	ctx := resilientmcp.Repeatable(context.Background())

	fmt.Println(invokeTool(ctx, resilientmcp.NewClient(nil), server.URL, "search"))
	// Output: ok
}

// The server's own list says which tools may be resent.
func ExampleWithTrustedToolHints() {
	ctx := context.Background()
	list := answerWith(`{"tools":[{"name":"search","annotations":{"readOnlyHint":true}},{"name":"charge"}]}`)
	timeout := failWith(http.StatusGatewayTimeout, "")
	server := scriptedServer(list, timeout, timeout)
	defer server.Close()

	client := resilientmcp.NewClient(nil, resilientmcp.WithTrustedToolHints())

	invoke(ctx, client, server.URL, "tools/list", `{}`)
	fmt.Println(invokeTool(ctx, client, server.URL, "charge"))
	fmt.Println(invokeTool(ctx, client, server.URL, "search"))
	// Output:
	// tools/call failed: the server answered HTTP 504 Gateway Timeout; it may have run.
	// ok
}

// A framework or a model may repeat a call that has failed. The guard fails that repeat
// unsent, and lets other calls through.
func ExampleWithRepeatGuard() {
	server := scriptedServer(failWith(http.StatusGatewayTimeout, ""))
	defer server.Close()

	client := resilientmcp.NewClient(nil, resilientmcp.WithRepeatGuard(time.Minute))

	for _, tool := range []string{"charge", "charge", "search"} {
		ctx, outcome := resilientmcp.TrackOutcome(context.Background())
		invokeTool(ctx, client, server.URL, tool)
		o := outcome()
		fmt.Printf("%s: attempts %d, stopped as a repeat: %t\n", tool, o.Attempts, errors.Is(o.Err, resilientmcp.ErrRepeated))
	}
	// Output:
	// charge: attempts 1, stopped as a repeat: false
	// charge: attempts 0, stopped as a repeat: true
	// search: attempts 1, stopped as a repeat: false
}

// Envoy says "no healthy upstream" when it has forwarded nothing, so even the tool
// call that first meets a redeploy can wait it out.
func ExampleWithTrustedGateways() {
	server := scriptedServer(failWith(http.StatusServiceUnavailable, "no healthy upstream"))
	defer server.Close()

	client := resilientmcp.NewClient(nil, resilientmcp.WithTrustedGateways(), resilientmcp.WithRetryWindow(time.Minute))

	fmt.Println(invokeTool(context.Background(), client, server.URL, "charge"))
	// Output: ok
}

// A test of your own covers a gateway that the transport does not know.
func ExampleWithTrustedGateways_ownTest() {
	server := scriptedServer(failWith(http.StatusServiceUnavailable, "", "X-Maintenance", "on"))
	defer server.Close()

	inMaintenance := func(status int, header http.Header, _ []byte) bool {
		return status == http.StatusServiceUnavailable && header.Get("X-Maintenance") == "on"
	}
	client := resilientmcp.NewClient(nil, resilientmcp.WithTrustedGateways(inMaintenance))

	fmt.Println(invokeTool(context.Background(), client, server.URL, "charge"))
	// Output: ok
}

// A short window suits a caller who would rather fail than wait. Behind a gateway,
// a long one outlasts a redeploy.
func ExampleWithRetryWindow() {
	server := httptest.NewServer(failWith(http.StatusServiceUnavailable, ""))
	defer server.Close()

	client := resilientmcp.NewClient(nil, resilientmcp.WithRetryWindow(300*time.Millisecond))

	ctx, outcome := resilientmcp.TrackOutcome(context.Background())
	invoke(ctx, client, server.URL, "tools/list", `{}`)
	fmt.Println("gave up on status", outcome().StatusCode)
	// Output: gave up on status 503
}

// This BackOff allows two resends, 10 ms apart.
func ExampleWithBackOff() {
	server := httptest.NewServer(failWith(http.StatusServiceUnavailable, ""))
	defer server.Close()

	client := resilientmcp.NewClient(nil, resilientmcp.WithBackOff(func() backoff.BackOff {
		return backoff.WithMaxRetries(backoff.NewConstantBackOff(10*time.Millisecond), 2)
	}))

	fmt.Println(invoke(context.Background(), client, server.URL, "tools/list", `{}`))
	// Output: tools/list failed after 3 attempts: the server answered HTTP 503 Service Unavailable.
}

func ExampleWithAttemptTimeout() {
	server := scriptedServer(neverAnswer)
	defer server.Close()

	client := resilientmcp.NewClient(nil, resilientmcp.WithAttemptTimeout(500*time.Millisecond))

	fmt.Println(invokeTool(context.Background(), client, server.URL, "charge"))
	// Output: tools/call failed: the server did not answer within the attempt timeout; it may have run.
}

// The reply is cut after an event id, and the server never answers the GET that
// resumes it.
func ExampleWithResumeTimeout() {
	cut := func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(w, "id: 1\ndata:\n\n")
	}
	server := scriptedServer(cut, neverAnswer)
	defer server.Close()

	client := resilientmcp.NewClient(nil, resilientmcp.WithResumeTimeout(500*time.Millisecond))

	fmt.Println(invokeTool(context.Background(), client, server.URL, "export"))
	// Output: tools/call failed: its reply was cut and could not be resumed: the server sent nothing for it within the resume timeout; it may have run.
}

// The transport answers the client's DELETE itself, as it does its GET.
func ExampleWithPOSTOnly() {
	bridge := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		fmt.Println("the bridge got a", r.Method)
	}))
	defer bridge.Close()

	client := resilientmcp.NewClient(nil, resilientmcp.WithPOSTOnly(nil))

	req, err := http.NewRequest(http.MethodDelete, bridge.URL, nil)
	if err != nil {
		panic(err)
	}
	req.Header.Set("Mcp-Session-Id", "session-1")
	resp, err := client.Do(req)
	if err != nil {
		panic(err)
	}
	defer resp.Body.Close()
	fmt.Println(resp.Status)
	// Output: 204 No Content
}

func ExampleWithProtocolVersion() {
	server := scriptedServer(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Printf("%s\n", body)
		r.Body = io.NopCloser(strings.NewReader(string(body)))
		answerWith(`{"protocolVersion":"2025-03-26"}`)(w, r)
	})
	defer server.Close()

	client := resilientmcp.NewClient(nil, resilientmcp.WithProtocolVersion("2025-03-26", nil))

	invoke(context.Background(), client, server.URL, "initialize", `{"protocolVersion":"2025-11-25"}`)
	// Output: {"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-03-26"}}
}
