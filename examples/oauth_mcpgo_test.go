package examples_test

import (
	"context"
	"fmt"
	"net/http"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/resilientmcptest"
)

// mcp-go takes a second client for OAuth. Make it with NewOAuthClient, which keeps
// the timeout and the redirect policy that the SDK drops for a client of yours.
func Example_oauthMCPGo() {
	ctx := context.Background()
	server := startProtectedServer()
	defer server.Close()
	server.Next("/.well-known/oauth-authorization-server", resilientmcptest.Status(http.StatusServiceUnavailable))

	c, err := client.NewOAuthStreamableHttpClient(server.URL, client.OAuthConfig{
		HTTPClient:  resilientmcp.NewOAuthClient(nil),
		ClientID:    "example",
		RedirectURI: "http://localhost:8085/callback",
		PKCEEnabled: true,
	}, transport.WithHTTPBasicClient(resilientmcp.NewClient(nil)))
	if err != nil {
		panic(err)
	}
	defer c.Close()
	if err := c.Start(ctx); err != nil {
		panic(err)
	}

	hello := mcp.InitializeRequest{Params: mcp.InitializeParams{ClientInfo: mcp.Implementation{Name: "example", Version: "1"}}}
	result, err := c.Initialize(ctx, hello)
	if client.IsOAuthAuthorizationRequiredError(err) {
		if err = logIn(ctx, client.GetOAuthHandler(err)); err == nil {
			result, err = c.Initialize(ctx, hello)
		}
	}
	if err != nil {
		panic(err)
	}

	fmt.Println("logged in to", result.ServerInfo.Name)
	fmt.Println("metadata requests:", server.Requests("/.well-known/oauth-authorization-server"))

	// Output:
	// logged in to shop
	// metadata requests: 2
}

// logIn is mcp-go's usual login. The transport changes nothing in it.
func logIn(ctx context.Context, handler *transport.OAuthHandler) error {
	verifier, err := client.GenerateCodeVerifier()
	if err != nil {
		return err
	}
	state, err := client.GenerateState()
	if err != nil {
		return err
	}
	authURL, err := handler.GetAuthorizationURL(ctx, state, client.GenerateCodeChallenge(verifier))
	if err != nil {
		return err
	}
	return handler.ProcessAuthorizationCallback(ctx, openBrowser(authURL), verifier)
}
