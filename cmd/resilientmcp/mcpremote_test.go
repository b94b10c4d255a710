package main

import (
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilientmcp/resilientmcp/internal/mcptest"
)

func TestAdviceForMCPRemotesFlagsNamesOurs(t *testing.T) {
	stdio, logIn := newStdioCommand().Flags(), newLoginCommand().Flags()
	flagName := regexp.MustCompile(`--([a-z-]+)`)
	for theirs, advice := range refusedFlags {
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

func TestHarmlessFlagsOfMCPRemoteAreAcceptedWithAWarning(t *testing.T) {
	url, _ := startMCPServer(t)
	flags := strings.Fields(`--debug --silent --enable-proxy --protocol auto --connect-timeout 10 --keep-alive --ping-interval=60 --ipv4
		--auth-timeout 60 --auth-success-url https://done.test --disable-cookies --header-command-timeout 5 --device-code`)
	stdout, stderr, status := finish(process(t, append([]string{url}, flags...)...), initializeLine+toolCallLine)
	assert.Zero(t, status)
	assert.Equal(t, 2, strings.Count(stdout, `"result"`))
	assert.Equal(t, len(needlessFlags)+len(likeFlags), strings.Count(stderr, "is a flag of mcp-remote's"))
	assert.Contains(t, stderr, "level=DEBUG")
}

// provide makes m's server a provider of users' logins too, whose metadata lies under /tenant.
func (m *machine) provide() (issuer string) {
	site := strings.TrimSuffix(m.url, "/mcp")
	m.Mend()
	for path, document := range map[string]string{
		"/.well-known/oauth-authorization-server/tenant": `{"issuer":"$site/{tenant}","authorization_endpoint":"$site/tenant/page","token_endpoint":"$site/token",
			"registration_endpoint":"$site/register","device_authorization_endpoint":"$site/device","code_challenge_methods_supported":["S256"]}`,
		"/register": `{"client_id":"made"}`,
		"/device":   `{"device_code":"d","user_code":"u","verification_uri":"$site/enter","interval":1}`,
	} {
		m.Always(path, mcptest.Respond(200, mcptest.JSON, strings.ReplaceAll(document, "$site", site)))
	}
	m.wantToken()
	return site + "/tenant"
}

// approve runs a login, does the browser's part, and returns the URL of its page.
func (m *machine) approve(flags ...string) (page string) {
	login := m.process(slices.Concat([]string{"login", "--no-browser", m.url}, flags)...)
	_, _, page = startPiped(m.t, login, "")
	asked, err := url.Parse(page)
	require.NoError(m.t, err)
	resp, err := http.Get(asked.Query().Get("redirect_uri") + "?code=c&state=" + asked.Query().Get("state"))
	require.NoError(m.t, err)
	resp.Body.Close()
	require.NoError(m.t, login.Wait())
	page, err = url.QueryUnescape(page)
	require.NoError(m.t, err)
	return page
}

func (m *machine) callsATool(flags ...string) {
	assert.Equal(m.t, 2, strings.Count(m.run(append([]string{m.url}, flags...)...), `"result"`))
}

func TestAdviceForMCPRemotesFlagsWorks(t *testing.T) {
	// logsIn follows advice for a login, whose page must then match, or with a leading ! must not.
	logsIn := func(flags, pattern string) func(*machine) {
		return func(m *machine) {
			page := m.approve(strings.Fields(strings.ReplaceAll(flags, "URL", m.provide()))...)
			pattern, isAbsent := strings.CutPrefix(pattern, "!")
			assert.Equal(m.t, !isAbsent, regexp.MustCompile(pattern).MatchString(page), page)
			m.callsATool()
		}
	}
	printsAToken := func(m *machine) { m.callsATool("--header-command", "echo Authorization: Bearer t") }
	timesOut := func(m *machine) {
		m.Mend()
		m.Always("tools/call", mcptest.Hang)
		assert.Contains(m.t, m.run(m.url, "--attempt-timeout", "200ms"), "attempt timeout")
	}
	followers := map[string]func(*machine){
		"--no-oauth": func(m *machine) {
			assert.Contains(m.t, m.run(m.url, "--no-browser"), "401")
			assert.Empty(m.t, m.Seen("/register"))
		},
		"--host":          logsIn("--redirect-url http://localhost/callback", `redirect_uri=http://localhost:\d+/callback`),
		"--callback-path": logsIn("--redirect-url http://localhost/oauth/back", `redirect_uri=http://localhost:\d+/oauth/back`),
		"--bind-host": func(m *machine) {
			assert.Contains(m.t, m.run("login", "--device", "--issuer", m.provide(), m.url), "Logged in")
			m.callsATool()
		},
		"--static-oauth-client-info":        logsIn("--client-id mine --client-secret s", "client_id=mine"),
		"--static-oauth-client-metadata":    logsIn("--scope a --scope b", "scope=a b"),
		"--client-metadata-url":             logsIn("--client-id https://app.test/client.json", "client_id=https://app.test/client.json"),
		"--authorization-server":            logsIn("--issuer URL", "/tenant/page"),
		"--skip-issuer-metadata-validation": logsIn("--issuer URL", "/tenant/page"),
		"--disable-resource-parameter":      logsIn("--no-resource", "!resource="),
		"--token-endpoint":                  printsAToken,
		"--use-id-token":                    printsAToken,
		"--headers-timeout":                 timesOut,
		"--body-timeout":                    timesOut,
	}
	for theirs := range refusedFlags {
		if theirs == "--ignore-tool" { // its advice is for the host
			continue
		}
		t.Run(theirs, func(t *testing.T) {
			t.Parallel()
			require.Contains(t, followers, theirs)
			followers[theirs](newMachine(t))
		})
	}
}
