package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strings"
	"time"
	"unicode"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/resilientmcp/resilientmcp"
)

// listTools prints the tools of the server at endpoint, and any resends on the way.
func listTools(ctx context.Context, endpoint string, stdout, stderr io.Writer) error {
	u, err := url.Parse(endpoint)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return errors.New("the argument is not an http or https URL") // err would quote it
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	ctx, outcome := resilientmcp.TrackOutcome(ctx)

	// The outcome says more of a failure than the SDK does.
	explain := func(step string, err error) error {
		cause := cmp.Or(ctx.Err(), outcome().Err, err)
		return fmt.Errorf("%s: %s", step, oneLine(cause.Error()))
	}

	client := resilientmcp.NewClient(nil, resilientmcp.WithObserver(func(_ context.Context, e resilientmcp.Event) {
		if e.Kind == resilientmcp.EventResend {
			fmt.Fprintf(stderr, "%v; resending in %v\n", e.Err, e.Wait.Round(time.Millisecond))
		}
	}))
	transport := &mcp.StreamableClientTransport{Endpoint: endpoint, HTTPClient: client}
	session, err := mcp.NewClient(identity, nil).Connect(ctx, transport, nil)
	if err != nil {
		return explain("connecting", err)
	}
	defer session.Close()

	fmt.Fprintf(stdout, "Connected with protocol %s. Tools:\n", session.InitializeResult().ProtocolVersion)
	for tool, err := range session.Tools(ctx, nil) {
		if err != nil {
			return explain("listing tools", err)
		}
		fmt.Fprintf(stdout, "  %-24s %.60s\n", oneLine(tool.Name), oneLine(tool.Description))
	}
	return nil
}

// oneLine keeps a server's line breaks and escape codes off the terminal.
func oneLine(s string) string {
	return strings.Join(strings.FieldsFunc(s, unicode.IsControl), " ")
}
