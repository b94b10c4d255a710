package examples_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/resilientmcp/resilientmcp"
)

// A new session has none of the old one's state, such as a filled cart. So once a tool
// has run, the caller learns of a loss before another tool runs without that state.
func Example_stateLost() {
	ctx := context.Background()
	server := startServer()
	defer server.Close()

	session := connect(ctx, server.URL, resilientmcp.NewClient(nil))
	defer session.Close()

	charge := func() {
		ctx, outcome := resilientmcp.TrackOutcome(ctx)
		_, err := session.CallTool(ctx, &mcp.CallToolParams{Name: "charge"})
		switch {
		case err == nil:
			fmt.Println("charged")
		case errors.Is(outcome().Err, resilientmcp.ErrStateLost):
			fmt.Println("the cart is gone; fill it again")
		default:
			panic(err)
		}
	}
	charge()
	server.Redeploy(0)
	charge()
	charge()

	// Output:
	// charged
	// the cart is gone; fill it again
	// charged
}

// Where tools keep nothing in the session, WithStatelessTools lets them go on in a new
// one. Here a tool call is the first to meet the restart, and its refusal proves that it
// did not run only because no gateway retries: WithTrustedGateways says so.
func Example_statelessTools() {
	ctx := context.Background()
	server := startServer()
	defer server.Close()

	session := connect(ctx, server.URL, resilientmcp.NewClient(nil, resilientmcp.WithStatelessTools(), resilientmcp.WithTrustedGateways()))
	defer session.Close()

	for range 2 {
		result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: "search"})
		if err != nil {
			panic(err)
		}
		fmt.Println(result.Content[0].(*mcp.TextContent).Text)
		server.Redeploy(0)
	}

	// Output:
	// found tea
	// found tea
}
