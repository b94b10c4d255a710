// Demo shows what HTTP faults cost an MCP client, with and without resilientmcp.
//
// Usage:
//
//	go run ./examples/demo [URL]
//
// With no argument, it starts go-sdk servers on loopback behind injected faults,
// makes the same calls through three HTTP clients, and prints what it measured.
// With a URL, it connects to that MCP server through resilientmcp and lists its tools.
package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const usage = `usage: demo [URL]

With no argument, compare three HTTP clients under injected faults, on loopback.
With a URL, connect to that MCP server through resilientmcp and list its tools.
`

var identity = &mcp.Implementation{Name: "resilientmcp-demo", Version: "1"}

func main() { os.Exit(run(context.Background(), os.Args[1:], os.Stdout, os.Stderr)) }

// run returns the exit status. It quotes no argument, for a URL may hold a key.
func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	var err error
	switch {
	case len(args) == 0:
		err = compare(ctx, stdout)
	case args[0] == "-h", args[0] == "-help", args[0] == "--help":
		fmt.Fprint(stdout, usage)
	case len(args) > 1, strings.HasPrefix(args[0], "-"):
		fmt.Fprint(stderr, usage)
		return 2
	default:
		err = listTools(ctx, args[0], stdout, stderr)
	}
	if err != nil {
		fmt.Fprintln(stderr, "demo:", err)
		return 1
	}
	return 0
}
