package main

import (
	"context"
	"errors"
	"net/url"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/answers"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/bridge"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/logs"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/relay"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/standby"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/upstream"
)

func newStdioCommand() *cobra.Command {
	return withServer(&cobra.Command{
		Use:   "stdio [flags] URL",
		Short: "Relay between standard input and output and a remote server",
		Long: `Relay JSON-RPC messages, one a line, between standard input and output and the
server at URL. A desktop host starts this in place of a remote server. It is
the default, so the word stdio may be left out.`,
		PreRun: queueLogsWithFile,
		Example: `  resilientmcp stdio https://mcp.example.com/mcp
  resilientmcp stdio --header 'Authorization: Bearer ${API_TOKEN}' https://mcp.example.com/mcp`,
	}, runStdio, addStdioFlags)
}

// addStdioFlags adds those of stdio's own. check takes them too, so that a host's arguments can be pasted in.
func addStdioFlags(cmd *cobra.Command, c *upstream.Config) {
	cmd.Flags().BoolVar(&c.NoStoredAnswers, "no-stored-answers", false, "store none of the server's answers, and so never start without it")
	addLoginFlags(cmd, c)
	addMCPRemoteFlags(cmd, c)
}

func runStdio(cmd *cobra.Command, server *upstream.Server) error {
	// A host that closes its pipes must not kill the process before the session is deleted.
	signal.Ignore(syscall.SIGPIPE)
	server.Config.Login.WhenAsked = true
	client, err := newClient(server)
	if err != nil {
		return err
	}
	defer client.Close()

	options := standby.Options{Client: client, Login: client, Config: server.Config}
	if !server.Config.NoStoredAnswers {
		options.Probes = answers.Open(server.URL, server.Header, server.Identity()...)
	}
	if server.Config.Login.HeaderCommand == "" { // whose text does not say whose token it prints
		options.Store = options.Probes
	}
	err = bridge.Run(cmd.Context(), options, cmd.InOrStdin(), cmd.OutOrStdout())
	if err != nil {
		return relayError{err}
	}
	return nil
}

// A relayError has ended a stdio that had begun to serve its host.
type relayError struct{ error }

// tellHost answers the requests of a host whose stdio could not start with err.
func tellHost(ctx context.Context, cmd *cobra.Command, err error) {
	input, statErr := os.Stdin.Stat()
	if statErr != nil || input.Mode()&os.ModeCharDevice != 0 { // a person at a terminal has seen err
		return
	}
	signal.Ignore(syscall.SIGPIPE)
	bridge.Refuse(ctx, "resilientmcp cannot start: "+message(err), cmd.InOrStdin(), cmd.OutOrStdout())
}

// queueLogsWithFile is queueLogs, and also writes the log to the server's file, since hosts drop standard error.
func queueLogsWithFile(cmd *cobra.Command, args []string) {
	place, _, _ := strings.Cut(strings.TrimSpace(args[0]), "?")
	server, err := url.Parse(place)
	if err != nil || server.Host == "" {
		queueLogs(cmd, args)
		return
	}
	cmd.SetErr(logs.NewQueues(logFormatOf(cmd), cmd.ErrOrStderr(), logs.FileOf(server)))
}

func newClient(server *upstream.Server) (*relay.Client, error) {
	client, err := relay.NewClient(server)
	if errors.Is(err, upstream.ErrPlainHTTP) {
		return nil, usageError{err}
	}
	return client, err
}
