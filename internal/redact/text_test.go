package redact

import (
	"net/http"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestURLs(t *testing.T) {
	for text, want := range map[string]string{
		`Post "https://mcp.test/mcp?api_key=hunter2": EOF`: `Post "https://mcp.test/mcp": EOF`,
		`see HTTPS://me:hunter2@mcp.test/a#hunter2 now`:    `see HTTPS://mcp.test/a now`,
		`Get "http://mcp.test/?key=a\"hunter2": EOF`:       `Get "http://mcp.test/": EOF`,
		`bad Location "/mcp/?api_key=hunter2"`:             `bad Location "/mcp/"`,
		`is https://mcp.test/@me there? No`:                `is https://mcp.test/@me there? No`,
	} {
		assert.Equal(t, want, URLs(text))
	}
}

func TestSecretsAreRedactedHoweverTheyAreQuoted(t *testing.T) {
	u, err := url.Parse("https://mcp.test/mcp?v=2025-06-18&api_key=one%2ftwo%20three")
	require.NoError(t, err)
	r := Secrets{}.WithQuery(u).WithHeader(http.Header{"Authorization": {"Bearer c2VjcmV0LXRva2Vu=="}, "Cookie": {`a=first-secret; b="first-secret-too"`}})

	for text, want := range map[string]string{
		"key one%2ftwo%20three":      "key [redacted]",
		"key one%2Ftwo+three":        "key [redacted]",
		"key one/two three":          "key [redacted]",
		"token c2VjcmV0LXRva2Vu==":   "token [redacted]",
		"token c2VjcmV0LXRva2Vu":     "token [redacted]",
		"cookie first-secret-too":    "cookie [redacted]",
		"Bearer, version 2025-06-18": "Bearer, version 2025-06-18",
	} {
		assert.Equal(t, want, r.Redact(text))
	}
}

func TestRedactJSONKeepsAllElse(t *testing.T) {
	r := Secrets{"top/secret"}
	got := r.RedactJSON([]byte(`{ "message":"bad top\/s\u0065cret", "other":"caf\u00e9", "n":1.0 }`))
	assert.Equal(t, `{ "message":"bad [redacted]", "other":"caf\u00e9", "n":1.0 }`, string(got)) //nolint:testifylint // The bytes matter.
}
