package examples_test

import (
	"context"
	"fmt"
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/resilientmcptest"
)

// go-sdk takes a second client for OAuth. Make it with NewOAuthClient, which keeps
// the guard against private addresses that the SDK drops for a client of yours.
func Example_oauthGoSDK() {
	ctx := context.Background()
	server := startProtectedServer()
	defer server.Close()
	server.Next("/.well-known/oauth-authorization-server", resilientmcptest.Status(http.StatusServiceUnavailable))

	login, err := auth.NewAuthorizationCodeHandler(&auth.AuthorizationCodeHandlerConfig{
		Client:              resilientmcp.NewOAuthClient(nil),
		PreregisteredClient: &oauthex.ClientCredentials{ClientID: "example"},
		RedirectURL:         "http://localhost:8085/callback",
		AuthorizationCodeFetcher: func(_ context.Context, args *auth.AuthorizationArgs) (*auth.AuthorizationResult, error) {
			callback := openBrowser(args.URL)
			return &auth.AuthorizationResult{Code: callback.Get("code"), State: callback.Get("state"), Iss: callback.Get("iss")}, nil
		},
	})
	if err != nil {
		panic(err)
	}

	client := mcp.NewClient(&mcp.Implementation{Name: "example", Version: "1"}, nil)
	session, err := client.Connect(ctx, &mcp.StreamableClientTransport{
		Endpoint:     server.URL,
		HTTPClient:   resilientmcp.NewClient(nil),
		OAuthHandler: login,
	}, nil)
	if err != nil {
		panic(err)
	}
	defer session.Close()

	fmt.Println("logged in to", session.InitializeResult().ServerInfo.Name)
	fmt.Println("metadata requests:", server.Requests("/.well-known/oauth-authorization-server"))

	// Output:
	// logged in to shop
	// metadata requests: 2
}
