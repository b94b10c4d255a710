package upstream

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/logs"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
)

const (
	secret    = mcptest.Secret
	serverURL = "https://mcp.test/mcp"
)

func configWith(change func(*Config)) Config {
	config := DefaultConfig()
	change(&config)
	return config
}

func withHeaders(headers ...string) Config {
	return configWith(func(c *Config) { c.Headers = headers })
}

func writeFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestHeadersFromFlagsFilesAndTheEnvironment(t *testing.T) {
	t.Setenv("TOKEN", "t0ken\n")
	t.Setenv("NESTED", "${TOKEN}")
	config := withHeaders("authorization:Bearer ${TOKEN}", "X-List: b", "X-Literal: pa$$word $TOKEN ${NESTED}", "X-Url:  http://a:1 ")
	config.HeaderFiles = []string{writeFile(t, "\ufeffX-List: a\r\n\r\n# a comment\rX-File: ${TOKEN}")}
	s, err := New(serverURL, config, io.Discard)
	require.NoError(t, err)
	assert.Equal(t, http.Header{
		"Authorization": {"Bearer t0ken"},
		"X-List":        {"a", "b"},
		"X-Literal":     {"pa$$word $TOKEN ${TOKEN}"},
		"X-Url":         {"http://a:1"},
		"X-File":        {"t0ken"},
	}, s.Header)
}

func TestVariablesInTheQueryAreExpandedAndEscaped(t *testing.T) {
	t.Setenv("KEY", "a&b=c #+/é "+secret)
	s, err := New(serverURL+"?key=k-${KEY}&plain=$KEY", DefaultConfig(), io.Discard)
	require.NoError(t, err)
	assert.Equal(t, url.Values{"key": {"k-a&b=c #+/é " + secret}, "plain": {"$KEY"}}, s.URL.Query())
	assert.Equal(t, "[redacted]", s.Secrets.Redact(os.Getenv("KEY")))
}

func TestUserinfoBecomesAHeader(t *testing.T) {
	s, err := New("HTTPS://ann:p%40ss@mcp.test/mcp#part", DefaultConfig(), io.Discard)
	require.NoError(t, err)
	assert.Equal(t, serverURL, s.URL.String())
	assert.Equal(t, "Basic YW5uOnBAc3M=", s.Header.Get("Authorization"))
}

func TestMistakesAreNamedWithoutSecrets(t *testing.T) {
	t.Setenv("TWO_LINES", secret+"\r\nX-Injected: 1")
	for _, c := range []struct {
		url    string
		config Config
		says   string
	}{
		{"mcp.test/mcp?key=" + secret, DefaultConfig(), "no scheme: put https://"},
		{"127.0.0.1:8080/mcp", DefaultConfig(), "no scheme"},
		{"localhost:8080/mcp?next=http://a", DefaultConfig(), "no scheme"},
		{"https://${TWO_LINES}/mcp", DefaultConfig(), "only in the query"},
		{"https://mcp.test/${TWO_LINES}?a=b", DefaultConfig(), "only in the query"},
		{"https://ann:${TWO_LINES}@mcp.test", DefaultConfig(), "only in the query"},
		{serverURL + "?key=${NOT_SET_ANYWHERE}", DefaultConfig(), "NOT_SET_ANYWHERE"},
		{serverURL + "?key=${env:TWO_LINES}", DefaultConfig(), "only the form ${VAR}"},
		{"https://mcp.test:port/?key=" + secret, DefaultConfig(), "not valid"},
		{"https:///mcp", DefaultConfig(), "no host"},
		{"https://mcp.test:65536/mcp", DefaultConfig(), "port"},
		{serverURL + "?key=" + secret + " --verbose", DefaultConfig(), "space"},
		{serverURL, configWith(func(c *Config) { c.HeaderFiles = []string{"X-Key: " + secret} }), "goes with --header"},
		{serverURL, configWith(func(c *Config) { c.HeaderFiles = []string{writeFile(t, "\xff\xfeA\x00:\x00")} }), "not UTF-8"},
		{serverURL, configWith(func(c *Config) { c.RetryWindow = 0 }), "--retry-window"},
		{serverURL, withHeaders("Bearer " + secret), "Name: value"},
		{serverURL, withHeaders("Bearer " + secret + ":x"), "Name: value"},
		{serverURL, withHeaders("X-Key: ${NOT_SET_ANYWHERE}"), "NOT_SET_ANYWHERE"},
		{serverURL, withHeaders("X-Key: ${TWO_LINES}"), "line break"},
		{serverURL, configWith(func(c *Config) { c.HeaderFiles = []string{writeFile(t, "A: b\n"+secret)} }), "line 2"},
		{serverURL, configWith(func(c *Config) { c.HeaderFiles = []string{"no-such-file"} }), "--header-file"},
		{serverURL, configWith(func(c *Config) { c.CAFile = writeFile(t, secret) }), "no PEM certificate"},
		{serverURL, configWith(func(c *Config) { c.RetryWindow = -1 }), "--retry-window"},
		{serverURL, configWith(func(c *Config) { c.MaxMessageSize = 0 }), "--max-message-size"},
		{serverURL, configWith(func(c *Config) { c.LogFormat = "xml" }), "--log-format"},
		{serverURL, configWith(func(c *Config) { c.ProtocolVersion = "2026-07-28" }), "--protocol-version"},
	} {
		_, err := New(c.url, c.config, io.Discard)
		require.ErrorContains(t, err, c.says)
		assert.NotContains(t, err.Error(), secret)
	}
}

func TestCredentialsGoOverPlainHTTPOnlyToLoopback(t *testing.T) {
	t.Setenv("PASS", "p")
	for _, c := range []struct {
		url, header string
		refused     bool
	}{
		{"http://mcp.test/mcp", "X-Tenant: t", false},
		{"http://mcp.test/mcp", "Authorization: Bearer t", true},
		{"http://mcp.test/mcp", "x-api-key: t", true},
		{"http://mcp.test/mcp", "X-Other: ${PASS}", true},
		{"http://mcp.test/mcp?k=t", "X-Tenant: t", true},
		{"http://ann:p@mcp.test/mcp", "X-Tenant: t", true},
		{"http://localhost.mcp.test/mcp", "Cookie: a=b", true},
		{"http://LOCALHOST:1/mcp", "Cookie: a=b", false},
		{"http://127.1.2.3/mcp", "Cookie: a=b", false},
		{"http://[::1]/mcp", "Cookie: a=b", false},
		{serverURL, "Cookie: a=b", false},
	} {
		config := withHeaders(c.header)
		_, err := New(c.url, config, io.Discard)
		assert.Equal(t, c.refused, errors.Is(err, ErrPlainHTTP), "%s with %s", c.url, c.header)

		config.AllowHTTP = true
		_, err = New(c.url, config, io.Discard)
		assert.NoError(t, err)
	}
}

func TestLogsHoldNoSecret(t *testing.T) {
	t.Setenv("PASS", "from-the-environment")
	for _, format := range []logs.Format{logs.Text, logs.JSON} {
		var written strings.Builder
		config := withHeaders("Authorization: Bearer "+secret, "X-Other: ${PASS}")
		config.LogFormat = format
		s, err := New(serverURL+"?k=in-the-query", config, &written)
		require.NoError(t, err)
		s.Logger.Info("only when verbose")
		s.Logger.Warn("refused "+secret+"\nforged", "value", "from-the-environment in-the-query",
			"error", errors.New(`Post "https://ann:pw@other.test/a?k=short": EOF`))

		assert.NotRegexp(t, secret+"|from-the|in-the|pw@|short|verbose", written.String())
		assert.Contains(t, written.String(), `https://other.test/a\": EOF`)
		assert.Equal(t, 1, strings.Count(written.String(), "\n"))
		assert.Equal(t, format == logs.JSON, json.Valid([]byte(written.String())))
	}
}

// Even logout may send the server a request, to find where to revoke.
func TestHeaderCommandIsRefusedOverPlainHTTPByEverySubcommand(t *testing.T) {
	config := DefaultConfig()
	config.Login.HeaderCommand = "my-tool"
	_, err := New("http://mcp.test/mcp", config, io.Discard)
	require.ErrorIs(t, err, ErrPlainHTTP)
}

func TestHostIsSentInLowerCase(t *testing.T) {
	s, err := New("HTTP://LOCALHOST:8/Mcp", DefaultConfig(), io.Discard)
	require.NoError(t, err)
	assert.Equal(t, "http://localhost:8/Mcp", s.URL.String())
}

func TestOtherProgramsVariablesAreRefused(t *testing.T) {
	for _, reference := range []string{"${env:HOME}", "${HOME:-x}"} {
		_, err := readHeaders([]string{"Authorization: Bearer " + reference}, nil)
		require.ErrorContains(t, err, "only the form ${VAR}")
	}
}
