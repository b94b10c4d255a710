package test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/resilientmcp/resilientmcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheOAuthClientTakesEveryGETForMetadata(t *testing.T) {
	statuses := make(chan int, 2)
	statuses <- 503
	statuses <- 200
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(<-statuses)
		_, _ = io.WriteString(w, "{}")
	}))
	defer server.Close()
	client := resilientmcp.NewOAuthClient(server.Client().Transport.(*http.Transport))
	defer client.CloseIdleConnections()
	assert.Equal(t, 30*time.Second, client.Timeout)

	resp, err := client.Get(server.URL + "/resource-metadata")
	require.NoError(t, err)
	defer resp.Body.Close()
	assert.Equal(t, 200, resp.StatusCode)
}
