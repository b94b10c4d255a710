package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAdviceForMCPRemotesFlagsNamesOurs(t *testing.T) {
	stdio, logIn := newStdioCommand().Flags(), newLoginCommand().Flags()
	flagName := regexp.MustCompile(`--([a-z-]+)`)
	for theirs, advice := range mcpRemoteFlags {
		assert.Nil(t, stdio.Lookup(strings.TrimPrefix(theirs, "--")), "we have %s", theirs)
		flags := stdio
		if strings.Contains(advice, "resilientmcp login") {
			flags = logIn
		}
		for _, ours := range flagName.FindAllStringSubmatch(advice, -1) {
			assert.NotNil(t, flags.Lookup(ours[1]), "%s: we have no %s", theirs, ours[0])
		}
	}
	for _, shared := range []string{"header", "header-file", "header-command", "transport", "allow-http", "resource", "authorize-param", "client-credentials"} {
		assert.NotNil(t, stdio.Lookup(shared), shared)
	}
}

func TestArgumentsOfNpxAreNamed(t *testing.T) {
	for _, first := range []string{"-y", "--yes", "mcp-remote", "mcp-remote@latest"} {
		root := newRootCommand()
		root.SetArgs(withDefaultCommand(root, []string{first, "https://mcp.test/mcp", "--allow-http"}))
		assert.EqualError(t, root.Execute(), npxAdvice, first)
	}
}
