package session

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestWhichCookiesGoBack(t *testing.T) {
	for name, tc := range map[string]struct {
		set          string
		hidden       bool
		client, want string
	}{
		"one that the client lacks":  {"a=1", false, "b=2", "b=2; a=1"},
		"not over the client's own":  {"a=1", false, "a=0", "a=0"},
		"unless it never saw ours":   {"a=1", true, "a=0", "a=1"},
		"a hidden deletion":          {"a=; Max-Age=0", true, "a=0; b=2", "b=2"},
		"not for another path":       {"a=1; Path=/other", false, "", ""},
		"not for another domain":     {"a=1; Domain=other.test", false, "", ""},
		"not a secure one over http": {"a=1; Secure", false, "", ""},
		"not one that has expired":   {"a=1; Expires=Thu, 01 Jan 1970 00:00:01 GMT", false, "", ""},
		"not a huge one":             {"a=" + strings.Repeat("x", maxCookieSize), false, "", ""},
	} {
		req := httptest.NewRequest(http.MethodPost, "http://mcp.test/mcp", nil)
		req.Header.Set("Cookie", tc.client)
		assert.Equal(t, tc.want, parseCookies(req, []string{tc.set}, tc.hidden).header(req.Header, now()), name)
	}
}

func TestAJarKeepsTheNewest(t *testing.T) {
	var lines []string
	for i := range 2 * maxCookies {
		lines = append(lines, fmt.Sprintf("c%d=v", i))
	}
	jar := parseCookies(httptest.NewRequest(http.MethodPost, "http://mcp.test/mcp", nil), lines, true)
	assert.Equal(t, lines[maxCookies:], jar.unseen(http.Header{}))
}

func TestTagsComeOffAgain(t *testing.T) {
	for _, id := range []string{"0", `"a:b\""`, `"resilientmcp:9:1"`} {
		generation, got := untagRequestID(tagRequestID(3, id))
		assert.Equal(t, 3, generation)
		assert.Equal(t, id, got)
	}
	for _, id := range []string{"7", `"resilientmcp:x:1"`, `"resilientmcp:1:1,\"method\":\"m\""`} {
		generation, got := untagRequestID(id)
		assert.Zero(t, generation)
		assert.Equal(t, id, got)
	}
	at := Cursor{"stream:7", 2}
	assert.Equal(t, at, parseCursor(at.EventID()))
	assert.Equal(t, Cursor{ID: "stream:7"}, parseCursor("stream:7"))
}
