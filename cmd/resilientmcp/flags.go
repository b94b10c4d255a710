package main

import (
	"github.com/spf13/cobra"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/httpsse"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/logs"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/upstream"
)

const (
	logFormatFlag   = "log-format"
	transportFlag   = "transport"
	retryWindowFlag = "retry-window"
)

// withServer completes cmd as a subcommand that takes a server's URL. It adds
// the flags that all of them share and its own, and calls run with the
// server that the URL and the flags describe. A signal cancels cmd.Context().
func withServer(cmd *cobra.Command, run func(*cobra.Command, *upstream.Server) error, ownFlags ...func(*cobra.Command, *upstream.Config)) *cobra.Command {
	config := upstream.DefaultConfig()
	for _, add := range ownFlags {
		add(cmd, &config)
	}
	addConnectionFlags(cmd, &config)
	addCredentialFlags(cmd, &config.Login)
	addTransportFlags(cmd, &config)
	addLogFlags(cmd, &config)
	cmd.Flags().SortFlags = false
	cmd.Args = oneURL
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		config.RetryWindowGiven = cmd.Flags().Changed(retryWindowFlag)
		server, err := upstream.New(args[0], config, cmd.ErrOrStderr())
		if err != nil {
			return usageError{err}
		}
		warnOfMCPRemoteFlags(cmd, server.Logger)
		return run(cmd, server)
	}
	return cmd
}

func addConnectionFlags(cmd *cobra.Command, c *upstream.Config) {
	flags := cmd.Flags()
	flags.StringArrayVarP(&c.Headers, "header", "H", nil, "send the header `\"Name: value\"`, with ${VAR} taken from the environment (repeatable)")
	flags.StringArrayVar(&c.HeaderFiles, "header-file", nil, "send the headers in `FILE`, one a line (repeatable)")
	flags.StringVar(&c.CAFile, "ca-file", "", "also trust the PEM certificates in `FILE`")
	flags.BoolVar(&c.AllowHTTP, "allow-http", false, "send credentials over plain HTTP to a host that is not loopback")
	flags.StringVar((*string)(&c.Transport), transportFlag, string(c.Transport), "when to try HTTP+SSE, as a `MODE`: http-first, http-only, sse-first or sse-only")
	completeWith(cmd, transportFlag, httpsse.Modes...)
}

func addTransportFlags(cmd *cobra.Command, c *upstream.Config) {
	flags := cmd.Flags()
	flags.DurationVar(&c.RetryWindow, retryWindowFlag, c.RetryWindow, "how long to keep resending a request; if given, also how long one may wait to be sent")
	flags.DurationVar(&c.ResumeTimeout, "resume-timeout", 0, "how long to keep resuming a silent reply (default 10m, or 1m if the server shows no sign that it can resume)")
	flags.DurationVar(&c.AttemptTimeout, "attempt-timeout", 0, "fail an attempt when the server has been silent this long (default none)")
	flags.StringSliceVar(&c.RepeatableTools, "repeatable-tool", nil, "resend calls of the tool `NAME` even if they may have run (repeatable)")
	flags.BoolVar(&c.TrustToolHints, "trust-tool-hints", false, "resend calls of the tools that the server marks read-only or idempotent")
	flags.BoolVar(&c.TrustGateways, "trust-gateways", false, "resend any request that a gateway says it did not forward, or that the server refuses for an unknown session")
	flags.IntVar(&c.MaxMessageSize, "max-message-size", c.MaxMessageSize, "the size limit of a message, in `BYTES`")
	flags.BoolVar(&c.POSTOnly, "post-only", false, "send the server no GET and no DELETE")
	flags.StringVar(&c.ProtocolVersion, "protocol-version", "", "pin the protocol to a `VERSION` that has initialize, such as 2025-03-26")
	flags.BoolVar(&c.ProtocolFallback, "protocol-fallback", false, "let a client go on to initialize after a fault on server/discover")
	flags.BoolVar(&c.NoSessionRecovery, "no-session-recovery", false, "do not open a new session in place of a lost one")
	flags.BoolVar(&c.StatefulTools, "stateful-tools", false, "after a session is lost, fail the next tool call even if no tool had run in it")
	flags.BoolVar(&c.StatelessTools, "stateless-tools", false, "after a session is lost, let tool calls go on: they keep no state in it")
	flags.DurationVar(&c.RepeatGuard, "repeat-guard", 0, "for this long after a tool call has failed as one that may have run, refuse the same call (default off)")
}

func addLogFlags(cmd *cobra.Command, c *upstream.Config) {
	flags := cmd.Flags()
	flags.StringVar(&c.Name, "name", "", "the server's `NAME` in logs (default its host)")
	flags.BoolVarP(&c.Verbose, "verbose", "v", false, "log every request, resend and reconnect, and not only warnings")
	flags.StringVar((*string)(&c.LogFormat), logFormatFlag, string(c.LogFormat), "the `FORMAT` of the logs on standard error: text or json")
	completeWith(cmd, logFormatFlag, logs.Text, logs.JSON)
}

func completeWith[T ~string](cmd *cobra.Command, flag string, values ...T) {
	var words []string
	for _, value := range values {
		words = append(words, string(value))
	}
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)))
}
