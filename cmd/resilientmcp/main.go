// Command resilientmcp gives the resilientmcp transport to MCP clients in any
// language. Its manual starts at docs/command.md.
//
// This package only parses arguments and wires the packages under internal.
package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/logs"
	"github.com/resilientmcp/resilientmcp/internal/redact"
)

const (
	exitFailure = 1
	exitUsage   = 2
)

// flushTime is how long the exit waits for the log to be read.
const flushTime = time.Second

func main() {
	ignoreHangupForLauncher()
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	stopWithLauncher(stop)
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	root := newRootCommand()
	root.SetArgs(withDefaultCommand(root, os.Args[1:]))
	os.Exit(execute(ctx, root))
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "resilientmcp",
		Short: "Keep an MCP client in any language working through gateways, CDNs and restarts",
		Example: `  resilientmcp https://mcp.example.com/mcp         # stdio, for a desktop host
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
	root.Flags().Bool("version", false, "print the version and the commit") // cobra's own would take -v
	root.SetFlagErrorFunc(refuseFlag)
	root.AddCommand(
		newStdioCommand(),
		newProxyCommand(),
		newLoginCommand(),
		newLogoutCommand(),
		newLoginsCommand(),
		newCheckCommand(),
	)
	addCompletionCommand(root)
	addHelpCommand(root)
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
	for _, shell := range completion.Commands() {
		shell.Args = noArguments
	}
}

// addHelpCommand adds cobra's, which by itself takes an unknown command for a success.
func addHelpCommand(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	help, _, _ := root.Find([]string{"help"}) // it was just added
	help.Args = func(_ *cobra.Command, args []string) error {
		topic, _, _ := root.Find(args) // the root takes any arguments
		if topic == root && len(args) > 0 {
			return refuseUnknownCommand(root, args)
		}
		return nil
	}
}

// execute runs the command that the arguments name, and returns the exit status.
func execute(ctx context.Context, root *cobra.Command) int {
	cmd, err := root.ExecuteContextC(ctx)
	if queues, ok := cmd.ErrOrStderr().(logs.Queues); ok {
		defer queues.Flush(flushTime)
	}
	if err == nil {
		return 0
	}
	status := report(cmd, err)
	isStdio := cmd == root || cmd.Name() == "stdio" // which is the default
	if isStdio && !errors.As(err, new(relayError)) {
		tellHost(ctx, cmd, err)
	}
	return status
}

// report writes err on standard error, and returns the exit status for it.
func report(cmd *cobra.Command, err error) int {
	switch {
	case errors.As(err, new(usageError)):
		cmd.PrintErrf("resilientmcp: %s\nRun '%s --help' for usage.\n", message(err), cmd.CommandPath())
		return exitUsage
	case logFormatOf(cmd) == logs.JSON:
		logs.New(cmd.ErrOrStderr(), logs.JSON, false).Error(message(err))
	default:
		cmd.PrintErrf("resilientmcp: %s\n", message(err))
	}
	return exitFailure
}

func logFormatOf(cmd *cobra.Command) logs.Format {
	format, _ := cmd.Flags().GetString(logFormatFlag) // empty if cmd has no such flag
	return logs.Format(format)
}

// queueLogs keeps a log that nobody reads from holding up cmd.
func queueLogs(cmd *cobra.Command, _ []string) {
	cmd.SetErr(logs.NewQueues(logFormatOf(cmd), cmd.ErrOrStderr()))
}

func message(err error) string {
	return strings.TrimPrefix(redact.URLs(err.Error()), "resilientmcp: ")
}
