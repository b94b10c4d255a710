// Command resilientmcp gives the resilientmcp transport to MCP clients in any
// language. docs/command.md is its manual.
//
// This package only parses arguments and wires the packages under internal.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/upstream"
)

const (
	exitFailure = 1
	exitUsage   = 2
)

func main() {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	os.Exit(execute(ctx, newRootCommand()))
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "resilientmcp",
		Short: "Keep an MCP client in any language working through gateways, CDNs and restarts",
		Example: `  resilientmcp stdio https://mcp.example.com/mcp   # for a desktop host
  resilientmcp proxy https://mcp.example.com/mcp   # for an HTTP client
  resilientmcp login https://mcp.example.com/mcp
  resilientmcp check https://mcp.example.com/mcp`,
		Version:                    version(),
		Args:                       cobra.ArbitraryArgs,
		RunE:                       refuseUnknownCommand,
		SuggestionsMinimumDistance: 2,
		SilenceErrors:              true,
		SilenceUsage:               true,
	}
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return usageError{err} })
	root.AddCommand(
		newStdioCommand(),
		newProxyCommand(),
		newLoginCommand(),
		newLogoutCommand(),
		newCheckCommand(),
	)
	addCompletionCommand(root)
	return root
}

// addCompletionCommand adds cobra's, which by itself takes an unknown shell for a call for help.
func addCompletionCommand(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	completion, _, _ := root.Find([]string{"completion"}) // it was just added
	completion.Args = cobra.ArbitraryArgs
	completion.RunE = func(*cobra.Command, []string) error {
		return usageErrorf("completion wants one of bash, zsh, fish and powershell")
	}
}

// execute runs the command that the arguments name, and returns the exit status.
func execute(ctx context.Context, root *cobra.Command) int {
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if errors.As(err, new(usageError)) {
		cmd.PrintErrf("resilientmcp: %s\nRun '%s --help' for usage.\n", message(err), cmd.CommandPath())
		return exitUsage
	}
	if format := cmd.Flag(logFormatFlag); format != nil && format.Value.String() == string(upstream.LogJSON) {
		upstream.NewLogger(cmd.ErrOrStderr(), upstream.LogJSON, false).Error(message(err))
		return exitFailure
	}
	cmd.PrintErrf("resilientmcp: %s\n", message(err))
	return exitFailure
}

func message(err error) string {
	return strings.TrimPrefix(upstream.RedactURLs(err.Error()), "resilientmcp: ")
}

// A usageError is a mistake in how the command was called.
type usageError struct{ error }

func usageErrorf(format string, args ...any) error {
	return usageError{fmt.Errorf(format, args...)}
}

func refuseUnknownCommand(root *cobra.Command, args []string) error {
	if len(args) == 0 {
		return usageErrorf("missing command: stdio, proxy, login, logout or check")
	}
	name, _, _ := strings.Cut(args[0], "?") // it may be a URL
	near := root.SuggestionsFor(name)
	if len(near) > 0 {
		return usageErrorf("unknown command %q; did you mean %q?", name, near[0])
	}
	return usageErrorf("unknown command %q: want stdio, proxy, login, logout or check", name)
}

// version returns the module's version, which the go command stamps.
func version() string {
	info, ok := debug.ReadBuildInfo()
	if !ok || info.Main.Version == "" {
		return "(devel)"
	}
	return info.Main.Version
}
