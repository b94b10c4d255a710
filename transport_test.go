package resilientmcp_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// These tests show, over a real connection, the failure that each kind of request
// gets. Those in test/ go into the cases.

// failing returns a function that sends a request through NewClient to a server
// which answers everything with an error page.
func failing(t *testing.T, status int) func(method, contentType, body string) (*http.Response, error) {
	gateway := new(mcptest.Gateway)
	gateway.Always(mcptest.Any, mcptest.ErrorPage(status))
	server := httptest.NewServer(gateway)
	t.Cleanup(server.Close)
	client := resilientmcp.NewClient(nil)

	return func(method, contentType, body string) (*http.Response, error) {
		req, err := http.NewRequestWithContext(t.Context(), method, server.URL, strings.NewReader(body))
		require.NoError(t, err)
		req.Header.Set("Content-Type", contentType)
		if method == http.MethodGet {
			req.Header.Set("Accept", mcptest.SSE)
			req.Header.Set("Mcp-Session-Id", "s")
		}
		resp, err := client.Do(req)
		if err == nil {
			t.Cleanup(func() { resp.Body.Close() })
		}
		return resp, err
	}
}

func TestA5xxOnAMessageFailsThatMessageAlone(t *testing.T) {
	send := failing(t, http.StatusBadGateway)
	for body, want := range map[string]struct {
		status int
		body   string
	}{
		`{"jsonrpc":"2.0","id":"a","method":"tools/call"}`: {200, `{"jsonrpc":"2.0","id":"a","error":{"code":-31000,` +
			`"message":"tools/call failed: the server answered HTTP 502 Bad Gateway; it may have run.",` +
			`"data":{"method":"tools/call","httpStatus":502,"attempts":1,"retryAfterSeconds":0,"mayHaveRun":true}}}`},
		`{"jsonrpc":"2.0","method":"notifications/progress"}`: {202, ""},
	} {
		resp, err := send(http.MethodPost, mcptest.JSON, body)
		require.NoError(t, err)
		got, err := io.ReadAll(resp.Body)
		require.NoError(t, err)
		assert.Equal(t, want.status, resp.StatusCode)
		assert.Equal(t, want.body, string(got))
	}
}

func TestAHandshakeAndOAuthFailAsTypedErrors(t *testing.T) {
	send := failing(t, http.StatusNotImplemented)
	for body, contentType := range map[string]string{
		`{"jsonrpc":"2.0","id":1,"method":"server/discover"}`:                                 mcptest.JSON,
		`{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"clientInfo":{"name":"c"}}}`: mcptest.JSON,
		`{"redirect_uris":[]}`:                 mcptest.JSON,
		"grant_type=authorization_code&code=c": "application/x-www-form-urlencoded",
	} {
		_, err := send(http.MethodPost, contentType, body)
		var httpErr *resilientmcp.HTTPError
		require.ErrorAs(t, err, &httpErr, body)
		assert.Equal(t, http.StatusNotImplemented, httpErr.StatusCode)
		assert.NotContains(t, err.Error(), mcptest.Secret)
	}
}

func TestA405OnTheListeningStreamIsNeutralized(t *testing.T) {
	resp, err := failing(t, http.StatusMethodNotAllowed)(http.MethodGet, "", "")
	require.NoError(t, err)
	assert.Equal(t, http.StatusOK, resp.StatusCode)
	assert.Equal(t, mcptest.SSE, resp.Header.Get("Content-Type"))
}

func TestOtherTrafficGetsTheServersOwnAnswer(t *testing.T) {
	resp, err := failing(t, http.StatusBadGateway)(http.MethodPost, mcptest.JSON, `{"order":17}`)
	require.NoError(t, err)
	page, err := io.ReadAll(resp.Body)
	require.NoError(t, err)
	assert.Equal(t, http.StatusBadGateway, resp.StatusCode)
	assert.Contains(t, string(page), mcptest.Secret)
}
