package main

import (
	"log/slog"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/upstream"
)

// This file serves those who put our name in place of mcp-remote's in a host's configuration.

// needlessFlags are the flags of mcp-remote's that we accept and can do without, and why.
var needlessFlags = map[string]struct {
	hasValue bool
	reason   string
}{
	"silent":                 {false, "only warnings are logged without --verbose"},
	"enable-proxy":           {false, "HTTPS_PROXY always applies"},
	"protocol":               {true, "no protocol is translated: the host and the server need a version in common"},
	"connect-timeout":        {true, "connecting has 30 s, and is tried again"},
	"keep-alive":             {false, "a dead connection is found, and a lost session recovered"},
	"ping-interval":          {true, "a dead connection is found, and a lost session recovered"},
	"ipv4":                   {false, "IPv4 is tried when IPv6 does not connect"},
	"auth-timeout":           {true, "a login waits for 10 minutes"},
	"auth-success-url":       {true, "a login ends on a page of its own"},
	"disable-cookies":        {false, "a session's cookies are always returned"},
	"header-command-timeout": {true, "the command has 15 s"},
}

// likeFlags are the flags of mcp-remote's that we accept and take for one of ours, and what to do instead.
var likeFlags = map[string]string{
	"debug":       "use --verbose",
	"device-code": "run `resilientmcp login --device URL` once, and leave it out",
}

// refusedFlags says what to do in place of each other flag of mcp-remote's that we lack.
var refusedFlags = map[string]string{ //nolint:gosec // These are the names of flags.
	"--no-oauth":                        "use --no-browser",
	"--host":                            "use --redirect-url http://HOST/callback, with a host on loopback",
	"--callback-path":                   "use --redirect-url http://localhost/PATH",
	"--bind-host":                       "a login listens on loopback alone, so in a container remove it, and run `resilientmcp login --device URL` once",
	"--static-oauth-client-info":        "use --client-id and --client-secret",
	"--static-oauth-client-metadata":    "use --scope for the scopes, and --client-id for a client of your own",
	"--client-metadata-url":             "use --client-id URL",
	"--authorization-server":            "use --issuer URL",
	"--skip-issuer-metadata-validation": "use --issuer URL, with the authorization server's",
	"--token-endpoint":                  "endpoints come only from metadata, so if there is none use --header-command with a tool that gets the token",
	"--disable-resource-parameter":      "use --no-resource",
	"--headers-timeout":                 "use --attempt-timeout, with a unit such as 30s",
	"--body-timeout":                    "use --attempt-timeout, with a unit such as 30s",
	"--use-id-token":                    "use --header-command with a tool that prints that token",
	"--ignore-tool":                     "we have none like it, so turn the tool off in the host",
}

func addMCPRemoteFlags(cmd *cobra.Command, c *upstream.Config) {
	theirs := pflag.NewFlagSet("mcp-remote", pflag.ContinueOnError)
	theirs.BoolVar(&c.Verbose, "debug", false, "")
	theirs.BoolVar(&c.Login.Device, "device-code", false, "")
	for name, flag := range needlessFlags {
		if flag.hasValue {
			theirs.String(name, "", "")
		} else {
			theirs.Bool(name, false, "")
		}
	}
	theirs.VisitAll(func(flag *pflag.Flag) { flag.Hidden = true })
	cmd.Flags().AddFlagSet(theirs)
}

func warnOfMCPRemoteFlags(cmd *cobra.Command, logger *slog.Logger) {
	cmd.Flags().Visit(func(given *pflag.Flag) {
		advice := likeFlags[given.Name]
		if flag, isNeedless := needlessFlags[given.Name]; isNeedless {
			advice = "it is ignored, since " + flag.reason
		}
		if advice != "" {
			logger.Warn("resilientmcp: --" + given.Name + " is a flag of mcp-remote's: " + advice)
		}
	})
}

// npxArgument matches what a snippet has before the URL, which is left if only its command is changed.
var npxArgument = regexp.MustCompile(`^(-y|--yes|mcp-remote(@[\w.^~-]+)?)$`)

const npxAdvice = "-y and mcp-remote are arguments of npx's: remove them, so that the URL comes first"

// withDefaultCommand puts stdio before arguments that name a URL and no subcommand.
func withDefaultCommand(root *cobra.Command, args []string) []string {
	if len(args) == 0 {
		return args
	}
	if npxArgument.MatchString(args[0]) {
		return args[:1] // the flags that follow would be refused first
	}
	if len(args) > 1 && args[0] == "check" && args[1] == "stdio" { // a host's arguments have been pasted in
		return slices.Concat(args[:1], args[2:])
	}
	named := slices.ContainsFunc(root.Commands(), func(cmd *cobra.Command) bool { return slices.Contains(args, cmd.Name()) })
	if isURL(args[0]) || strings.HasPrefix(args[0], "-") && !named && slices.ContainsFunc(args, isURL) {
		return slices.Concat([]string{"stdio"}, args)
	}
	return args
}

// urlLike matches a URL, and what is meant as one but lacks its scheme.
var urlLike = regexp.MustCompile(`^\s*(\w[\w-]*://|\$\{|\[|localhost\b|\w[\w-]*[.:/]\S*\s*$)`)

func isURL(arg string) bool { return urlLike.MatchString(arg) }

// isCallbackPort reports whether args are a URL and a port, as mcp-remote takes them.
func isCallbackPort(args []string) bool {
	if len(args) != 2 || !isURL(args[0]) {
		return false
	}
	_, err := strconv.ParseUint(args[1], 10, 16)
	return err == nil
}
