package main

import (
	"os"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/resilientmcp/resilientmcp/internal/mcptest"
)

func TestWhoseAnswersStandIn(t *testing.T) {
	const hinted = "--authorize-param=login_hint=ann"
	for _, c := range []struct {
		yesterday, today string
		standsIn         bool
	}{
		{"", "", true},
		{"--no-stored-answers", "", false},
		{"", "--no-stored-answers", false},
		{"--header-command=echo X:y", "--header-command=echo X:y", false},
		{hinted + ";--authorize-param=a=b", "--authorize-param=a=b;" + hinted, true},
		{hinted, "--authorize-param=login_hint=bob", false},
	} {
		m := newMachine(t)
		m.Mend()
		run := func(flags string) string {
			return m.run(append([]string{m.url, "--retry-window=1ms"}, strings.FieldsFunc(flags, func(r rune) bool { return r == ';' })...)...)
		}
		require.Contains(t, run(c.yesterday), `"serverInfo"`)
		m.Always(mcptest.Any, mcptest.ErrorPage(503))
		assert.Equal(t, c.standsIn, strings.Contains(run(c.today), `"serverInfo"`), c)
	}
}

func TestCheckTakesAHostsArguments(t *testing.T) {
	check := newCheckCommand().Flags()
	newStdioCommand().Flags().VisitAll(func(flag *pflag.Flag) { assert.NotNil(t, check.Lookup(flag.Name), flag.Name) })

	m := newMachine(t)
	m.Mend()
	assert.Contains(t, m.run("check", "stdio", m.url, "--no-browser", "--scope", "a", "--silent"), "No problem was found")
}

func TestWrongCallIsToldToTheHostWithoutItsValues(t *testing.T) {
	const url, value = "https://mcp.test/mcp", "hunter2"
	for says, args := range map[string][]string{
		"--retry-windw":      {url, "--retry-windw=" + value},
		"such as 30s":        {url, "--retry-window", value},
		"--max-message-size": {"stdio", url, "--max-message-size", value},
		"--log-format":       {url, "--log-format", value},
		"--protocol-version": {url, "--protocol-version", value},
		"--ca-file":          {url, "--ca-file", value},
		"--header-file":      {url, "--header-file", value},
		"--client-key":       {url, "--client-id", "c", "--client-key", value},
		"--no-browser":       {url, "--no-oauth"},
		"arguments of npx's": {"-y", "mcp-remote", url},
		"no scheme":          {"--header", "X-Key: " + value, "mcp.test/mcp"},
		"only in the query":  {"${URL}"},
		"missing command":    {},
	} {
		stdout, _, status := finish(process(t, args...), initializeLine+toolCallLine)
		assert.Equal(t, 2, status, says)
		assert.Equal(t, "0", gjson.Get(stdout, "id").Raw, says)
		assert.Contains(t, gjson.Get(stdout, "error.message").Str, says)
		assert.NotContains(t, stdout, value)
	}

	stdout, _, _ := finish(process(t, "proxy", "--nope", url), initializeLine)
	assert.Empty(t, stdout, "no host reads that")
}

func TestAnotherUsersLoginIsToldToTheHost(t *testing.T) {
	m := newMachine(t)
	m.provide()
	m.approve("--authorize-param", "login_hint=ann")
	m.callsATool("--authorize-param", "login_hint=ann")
	stdout, _, status := finish(m.process(m.url, "--authorize-param", "login_hint=bob"), initializeLine)
	assert.Contains(t, gjson.Get(stdout, "error.message").Str, "--account")
	assert.Equal(t, 1, status)
}

func TestCheckShowsWhatStdioHasLogged(t *testing.T) {
	m := newMachine(t)
	m.Mend()
	m.Next("initialize", mcptest.Respond(401, mcptest.JSON, `{"message":"`+mcptest.Secret+` has expired"}`))
	m.run(m.url+"?key="+mcptest.Secret, "--verbose")

	report, _, _ := finish(m.process("check", "--json", m.url), "")
	assert.Contains(t, gjson.Get(report, "lastWarnings.0").Str, "has expired")
	logged, err := os.ReadFile(gjson.Get(report, "log").Str)
	require.NoError(t, err)
	assert.Contains(t, string(logged), "level=DEBUG")
	assert.NotContains(t, string(logged), mcptest.Secret)
	assert.Regexp(t, `(?s)Log of stdio +\S+\.log\n.*has expired`, m.run("check", m.url))
}
