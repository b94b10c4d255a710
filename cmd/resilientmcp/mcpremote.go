package main

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
)

// This file serves those who put our name in place of mcp-remote's in a host's configuration.

// mcpRemoteFlags says what to do in place of each flag of mcp-remote's that we lack.
var mcpRemoteFlags = map[string]string{ //nolint:gosec // These are the names of flags.
	"--debug":                           "use --verbose",
	"--silent":                          "leave it out, since only warnings are logged without --verbose",
	"--enable-proxy":                    "leave it out, since HTTPS_PROXY always applies",
	"--no-oauth":                        "use --no-browser",
	"--host":                            "use --redirect-url",
	"--bind-host":                       "use --redirect-url",
	"--callback-path":                   "use --redirect-url",
	"--static-oauth-client-info":        "use --client-id and --client-secret",
	"--static-oauth-client-metadata":    "use --scope for the scopes, and --client-id for a client of your own",
	"--client-metadata-url":             "use --client-id URL",
	"--authorization-server":            "use --issuer",
	"--token-endpoint":                  "use --issuer",
	"--skip-issuer-metadata-validation": "use --issuer",
	"--disable-resource-parameter":      "use --no-resource",
	"--device-code":                     "run `resilientmcp login --device URL` once, and leave it out",
	"--protocol":                        "leave it out, since no version is translated: the host and the server need one in common, which --protocol-version can pin",
	"--connect-timeout":                 "use --attempt-timeout, with a unit such as 30s",
	"--headers-timeout":                 "use --attempt-timeout, with a unit such as 30s",
	"--body-timeout":                    "use --attempt-timeout, with a unit such as 30s",
	"--keep-alive":                      "leave it out, since a dead connection is found and a lost session recovered",
	"--ping-interval":                   "leave it out, since a dead connection is found and a lost session recovered",
	"--ipv4":                            "leave it out, since IPv4 is tried when IPv6 does not connect",
	"--auth-timeout":                    "leave it out, since a login waits for 10 minutes",
	"--use-id-token":                    "use --header-command with a tool that prints that token",
	"--ignore-tool":                     "we have none like it, so turn the tool off in the host",
	"--auth-success-url":                "we have none like it, so leave it out",
	"--disable-cookies":                 "we have none like it, so leave it out",
	"--header-command-timeout":          "we have none like it, so leave it out",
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
