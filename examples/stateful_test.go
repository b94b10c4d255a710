package examples_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/resilientmcp/resilientmcp"
)

// A new session has none of the old one's state, such as a filled cart. With
// WithStatefulTools the caller learns of the loss before a tool runs without it.
func Example_statefulTools() {
	ctx := context.Background()
	server := startServer()
	defer server.Close()

	session := connect(ctx, server.URL, resilientmcp.NewClient(nil, resilientmcp.WithStatefulTools()))
	defer session.Close()
	server.Restart()

	for range 2 {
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

	// Output:
	// the cart is gone; fill it again
	// charged
}
