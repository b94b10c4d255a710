package main

import (
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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
