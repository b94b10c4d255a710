package relay

import (
	"crypto/sha256"
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/upstream"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
	"github.com/resilientmcp/resilientmcp/internal/bubble"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
)

const (
	secret     = mcptest.Secret
	serverURL  = "https://mcp.test/mcp"
	initialize = `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25"}}`
	toolCall   = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"write"}}`
)

func configWith(change func(*upstream.Config)) upstream.Config {
	config := upstream.DefaultConfig()
	change(&config)
	return config
}

func withHeaders(headers ...string) upstream.Config {
	return configWith(func(c *upstream.Config) { c.Headers = headers })
}

func writeFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func post(t *testing.T, s *upstream.Server, body string, header http.Header) *Reply {
	header.Set("Content-Type", mcptest.JSON)
	header.Set("Accept", mcptest.JSON+", "+mcptest.SSE)
	return NewClientWithoutLogin(s).Send(t.Context(), Request{Method: http.MethodPost, Header: header, Payload: wire.ParsePayload([]byte(body))})
}

// inMemory runs test with a Server that leads to a gateway in memory.
func inMemory(t *testing.T, config upstream.Config, test func(*testing.T, *upstream.Server, *mcptest.Gateway)) {
	bubble.Test(t, func(t *testing.T) {
		gateway := new(mcptest.Gateway)
		gateway.SetBackend(new(mcptest.Server))
		network := mcptest.NewNetwork(gateway)
		defer network.Down()
		s, err := upstream.New(serverURL, config, io.Discard)
		require.NoError(t, err)
		s.Base = &http.Transport{DialTLSContext: network.Dial}
		test(t, s, gateway)
	})
}

func TestStoredLoginIsACredential(t *testing.T) {
	const plainURL = "http://mcp.test/mcp"
	for _, variable := range []string{"HOME", "XDG_CONFIG_HOME", "AppData"} {
		t.Setenv(variable, t.TempDir())
	}
	newClient := func(allowHTTP bool) (*Client, error) {
		s, err := upstream.New(plainURL, configWith(func(c *upstream.Config) { c.AllowHTTP = allowHTTP }), io.Discard)
		require.NoError(t, err)
		return NewClient(s)
	}
	earlier, err := newClient(false)
	require.NoError(t, err)
	storeLogin(t, plainURL)
	assert.False(t, earlier.HoldsCredentials(), "a login made later must not go over plain HTTP either")

	_, err = newClient(false)
	require.ErrorIs(t, err, upstream.ErrPlainHTTP)
	allowed, err := newClient(true)
	require.NoError(t, err)
	assert.True(t, allowed.HoldsCredentials())
}

// storeLogin writes a login in the format that the manual gives.
func storeLogin(t *testing.T, server string) {
	dir, err := os.UserConfigDir()
	require.NoError(t, err)
	dir = filepath.Join(dir, "resilientmcp", "logins")
	require.NoError(t, os.MkdirAll(dir, 0o700))
	sum := sha256.Sum256([]byte(server))
	record := fmt.Appendf(nil, `{"version":1,"server":%q,"grant_type":"authorization_code","token_endpoint":"https://as.test/token",
		"token_endpoint_auth_method":"none","client_id":"c","access_token":"t"}`, server)
	require.NoError(t, os.WriteFile(filepath.Join(dir, fmt.Sprintf("%x.json", sum[:16])), record, 0o600))
}

func TestHeadersMeetThoseOfTheRequest(t *testing.T) {
	config := withHeaders("Host: inner.test", "User-Agent: own", "Cookie: login=own", "X-Api-Key: own")
	inMemory(t, config, func(t *testing.T, s *upstream.Server, gateway *mcptest.Gateway) {
		reply := post(t, s, toolCall, http.Header{"User-Agent": {"client"}, "Cookie": {"route=2"}, "X-Api-Key": {"client"}})
		require.True(t, reply.OK())
		reply.Response.Body.Close()
		sent := gateway.Seen("tools/call")[0]
		assert.Equal(t, []string{"inner.test", "own", "route=2; login=own", "client"},
			[]string{sent.Host, sent.UserAgent(), sent.Header.Get("Cookie"), sent.Header.Get("X-Api-Key")})
	})
}

func TestPrivateCA(t *testing.T) {
	server, caFile := startTLS(t, nil)
	config := upstream.DefaultConfig()
	s, err := upstream.New(server.URL+"?key="+secret, config, io.Discard)
	require.NoError(t, err)
	failure := post(t, s, initialize, http.Header{}).Failure()
	assert.Contains(t, failure.Message, "--ca-file")
	assert.NotContains(t, failure.Message, secret)

	config.CAFile = caFile
	s, err = upstream.New(server.URL, config, io.Discard)
	require.NoError(t, err)
	reply := post(t, s, initialize, http.Header{})
	require.True(t, reply.OK())
	defer reply.Response.Body.Close()
	assert.Equal(t, 2, reply.Response.ProtoMajor)
}

func TestRefusedHeaderIsNamedBesideTheLogin(t *testing.T) {
	inMemory(t, withHeaders("Authorization: Bearer wrong"), func(t *testing.T, s *upstream.Server, gateway *mcptest.Gateway) {
		gateway.Next("initialize", mcptest.ErrorPage(401).With("WWW-Authenticate", "Bearer"))
		message := post(t, s, initialize, http.Header{}).Failure().Message
		assert.Contains(t, message, "Authorization header")
		assert.Contains(t, message, "`resilientmcp login ")
	})
}

func TestFlagsReachTheLibrary(t *testing.T) {
	noUpstream := mcptest.Respond(503, "text/plain", "no healthy upstream")
	for name, c := range map[string]struct {
		change   func(*upstream.Config)
		fault    mcptest.Fault
		min, max time.Duration // that a tool call takes to fail
	}{
		"none":              {func(*upstream.Config) {}, noUpstream, 0, 0},
		"--trust-gateways":  {func(c *upstream.Config) { c.TrustGateways = true }, noUpstream, 6 * time.Second, 10 * time.Second},
		"--repeatable-tool": {func(c *upstream.Config) { c.RepeatableTools = []string{"write"} }, noUpstream, 6 * time.Second, 10 * time.Second},
		"--retry-window":    {func(c *upstream.Config) { c.RetryWindow = time.Minute }, mcptest.ErrorPage(429), 50 * time.Second, 70 * time.Second},
		"--attempt-timeout": {func(c *upstream.Config) { c.AttemptTimeout = 3 * time.Second }, mcptest.Hang, 3 * time.Second, 4 * time.Second},
	} {
		inMemory(t, configWith(c.change), func(t *testing.T, s *upstream.Server, gateway *mcptest.Gateway) {
			gateway.Always("tools/call", c.fault)
			start := time.Now()
			post(t, s, toolCall, http.Header{}).Failure()
			assert.WithinRange(t, time.Now(), start.Add(c.min), start.Add(c.max), name)
		})
	}
}

func TestFailuresHoldNoSecretThatTheServerQuotes(t *testing.T) {
	// The library does not take X-Other for a credential. One password starts the other.
	t.Setenv("PASS", "from-the/environment")
	config := withHeaders("X-Other: ${PASS}", "X-Password: hunter-2", "X-Password-Too: hunter-2-and-more")
	const quoting = `{"jsonrpc":"2.0","id":1,"error":{"code":-32000,"message":"bad from-the\/environment","data":["hunter-2-and-more"]}}`
	for _, request := range []string{initialize, toolCall, "not MCP"} {
		for _, status := range []int{400, 500} {
			inMemory(t, config, func(t *testing.T, s *upstream.Server, gateway *mcptest.Gateway) {
				gateway.SetBackend(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
					w.Header().Set("Content-Type", mcptest.JSON)
					w.WriteHeader(status)
					_, _ = io.WriteString(w, quoting)
				}))
				reply := post(t, s, request, http.Header{})
				if reply.Response == nil {
					assert.NotRegexp(t, "environment|hunter|more", reply.Failure().Message)
					return
				}
				if request == "not MCP" {
					reply.Redact()
				}
				body, err := io.ReadAll(reply.Response.Body)
				require.NoError(t, err)
				assert.Contains(t, string(body), "bad [redacted]")
				assert.NotRegexp(t, "environment|hunter|more", string(body))
			})
		}
	}
}

func TestBadRedirectIsNamedWithoutItsQuery(t *testing.T) {
	inMemory(t, upstream.DefaultConfig(), func(t *testing.T, s *upstream.Server, gateway *mcptest.Gateway) {
		gateway.Next("initialize", mcptest.Respond(307, "text/plain", "").With("Location", "/%zz?key="+secret))
		message := post(t, s, initialize, http.Header{}).Failure().Message
		assert.Contains(t, message, "Location")
		assert.NotContains(t, message, secret)
	})
}

func TestKeyInThePathStaysOutOfErrors(t *testing.T) {
	for segment, isKey := range map[string]bool{"k3y0123456789abcdef0123456": true, "0b9e4c1e-7d52-4f0a-9c3b-5a6d7e8f9a0b": true, "issue-tracker-server-v2": false} {
		inMemory(t, upstream.DefaultConfig(), func(t *testing.T, s *upstream.Server, gateway *mcptest.Gateway) {
			s.URL.Path = "/s/" + segment + "/mcp"
			gateway.Next("initialize", mcptest.ErrorPage(401), mcptest.Respond(400, mcptest.JSON, `{"message":"no route for `+s.URL.Path+`"}`))
			for range 2 {
				message := post(t, s, initialize, http.Header{}).Failure().Message
				assert.Contains(t, message, "/s/")
				assert.Equal(t, isKey, !strings.Contains(message, segment), message)
			}
		})
	}
}

func startTLS(t *testing.T, config *tls.Config) (server *httptest.Server, caFile string) {
	server = httptest.NewUnstartedServer(new(mcptest.Server))
	server.Config.ErrorLog, server.TLS, server.EnableHTTP2 = log.New(io.Discard, "", 0), config, true
	server.StartTLS()
	t.Cleanup(server.Close)
	return server, writeFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
}

func TestAnyRefusedCertificateNamesTheFlag(t *testing.T) {
	server, _ := startTLS(t, nil)
	for _, target := range []string{server.URL, strings.Replace(server.URL, "127.0.0.1", "localhost", 1)} {
		s, err := upstream.New(target, upstream.DefaultConfig(), io.Discard)
		require.NoError(t, err)
		assert.Contains(t, post(t, s, initialize, http.Header{}).Failure().Message, "--ca-file")

		failure := post(t, s, toolCall, http.Header{}).Failure()
		assert.NotContains(t, failure.Message, "--ca-file", "a model reads this one")
		assert.Contains(t, string(failure.Data), "--ca-file")
	}
}

func TestNodesExtraCertificatesAreTrusted(t *testing.T) {
	server, caFile := startTLS(t, nil)
	for file, isTrusted := range map[string]bool{caFile: true, caFile + ".missing": false} {
		t.Setenv("NODE_EXTRA_CA_CERTS", file)
		var logged strings.Builder
		s, err := upstream.New(server.URL, upstream.DefaultConfig(), &logged)
		require.NoError(t, err)
		assert.Equal(t, !isTrusted, strings.Contains(logged.String(), "NODE_EXTRA_CA_CERTS"))
		assert.Equal(t, isTrusted, post(t, s, initialize, http.Header{}).OK())
	}
}

func TestProviderIsTrustedBeforeAnyRequestToTheServer(t *testing.T) {
	provider, caFile := startTLS(t, nil)
	s, err := upstream.New("http://127.0.0.1/mcp", configWith(func(c *upstream.Config) { c.CAFile = caFile }), io.Discard)
	require.NoError(t, err)
	resp, err := s.OAuthClient().Get(provider.URL + "/.well-known/openid-configuration")
	require.NoError(t, err)
	defer resp.Body.Close()
	assert.Equal(t, http.StatusNotFound, resp.StatusCode, "that is the test server's answer")
}

func TestServerThatWantsAClientCertificateIsNamed(t *testing.T) {
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		for _, demand := range []tls.ClientAuthType{tls.RequireAnyClientCert, tls.RequestClientCert} {
			server, caFile := startTLS(t, &tls.Config{MinVersion: tls.VersionTLS12, MaxVersion: version, ClientAuth: demand})
			s, err := upstream.New(server.URL, configWith(func(c *upstream.Config) { c.CAFile, c.RetryWindow = caFile, time.Nanosecond }), io.Discard)
			require.NoError(t, err)
			reply := post(t, s, initialize, http.Header{})
			require.Equal(t, demand == tls.RequestClientCert, reply.OK())
			if !reply.OK() {
				assert.Contains(t, reply.Failure().Message, "wants a client certificate")
			}
		}
	}
}
