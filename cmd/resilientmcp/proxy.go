package main

import (
	"fmt"
	"net"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/proxy"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/relay"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/upstream"
)

type proxyFlags struct {
	listen           string
	allowHosts       []string
	shareCredentials bool
}

func newProxyCommand() *cobra.Command {
	var f proxyFlags
	cmd := &cobra.Command{
		Use:   "proxy [flags] URL",
		Short: "Serve a local URL that stands for a remote server",
		Long: `Serve a local URL that stands for the server at URL, for a Python, TypeScript or
any other HTTP client. That URL is printed on standard output. ` + proxy.HealthPath + ` is a
health check.`,
		Example: `  resilientmcp proxy --listen 127.0.0.1:8808 https://mcp.example.com/mcp
  resilientmcp proxy --listen :8808 --allow-host mcp-proxy https://mcp.example.com/mcp   # in a container`,
		PreRun: queueLogs,
	}
	flags := cmd.Flags()
	flags.StringVar(&f.listen, "listen", "127.0.0.1:0", "listen on `HOST:PORT`; port 0 picks a free one")
	flags.StringSliceVar(&f.allowHosts, "allow-host", nil, "also serve clients that reach the proxy by this `NAME` (repeatable)")
	flags.BoolVar(&f.shareCredentials, "share-credentials", false, "listen elsewhere than on loopback with credentials, which anyone who connects can then use")
	return withServer(cmd, f.run)
}

func (f *proxyFlags) run(cmd *cobra.Command, server *upstream.Server) error {
	address, err := net.ResolveTCPAddr("tcp", f.listen)
	if err != nil {
		return usageErrorf("--listen wants HOST:PORT: %w", err)
	}
	client, err := newClient(server)
	if err != nil {
		return err
	}
	if !address.IP.IsLoopback() && !f.shareCredentials {
		if client.HoldsCredentials() {
			return usageErrorf("--listen %s is not loopback, so anyone who connects could use the proxy's credentials: pass --share-credentials to allow that", f.listen)
		}
		// A login that is stored later must not be shared either.
		client = relay.NewClientWithoutLogin(server)
	}
	defer client.Close()

	// A parent that stops reading the logs must not end the proxy.
	signal.Ignore(syscall.SIGPIPE)
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return err
	}
	defer listener.Close()
	p := proxy.New(client, listener, append(f.allowHosts, f.listen))
	_, err = fmt.Fprintln(cmd.OutOrStdout(), p.URL())
	if err != nil {
		return err
	}
	return p.Serve(cmd.Context())
}
