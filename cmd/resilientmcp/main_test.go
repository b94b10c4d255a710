package main

import (
	"bufio"
	"context"
	"encoding/json"
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilientmcp/resilientmcp/internal/mcptest"
)

const (
	// asCommand makes the test binary run main.
	asCommand = "RESILIENTMCP_TEST_AS_COMMAND"

	initializeLine = `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25"}}` + "\n"
	toolCallLine   = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"write","arguments":{"key":"k"}}}` + "\n"
)

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		main()
	}
	os.Exit(m.Run())
}

// process returns the command as a process, with a home of its own.
func process(t *testing.T, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, os.Args[0], args...) //nolint:gosec // It is the test binary.
	home := t.TempDir()
	cmd.Env = []string{
		asCommand + "=1", "HOME=" + home, "XDG_CONFIG_HOME=" + home, "AppData=" + home, "LocalAppData=" + home,
		"GORACE=atexit_sleep_ms=0", "GOCOVERDIR=" + home,
	}
	return cmd
}

// finish runs cmd to its end.
func finish(cmd *exec.Cmd, stdin string) (stdout, stderr string, status int) {
	var out, logs strings.Builder
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &out, &logs
	_ = cmd.Run() // the status tells
	return out.String(), logs.String(), cmd.ProcessState.ExitCode()
}

func startMCPServer(t *testing.T) (url string, gateway *mcptest.Gateway) {
	gateway = new(mcptest.Gateway)
	gateway.SetBackend(new(mcptest.Server))
	server := httptest.NewServer(gateway)
	t.Cleanup(server.Close)
	return server.URL + "/mcp", gateway
}

func TestWrongCallNamesItsMistakeAndExitsWith2(t *testing.T) {
	const url = "https://127.0.0.1:1/mcp?key=" + mcptest.Secret
	for says, args := range map[string][]string{
		"missing command":          {},
		"after the subcommand":     {"-v", "check", url},
		`did you mean "stdio"`:     {"stdoi", url},
		"no scheme":                {"mcp.test/mcp?key=" + mcptest.Secret},
		"use --client-id":          {"--static-oauth-client-info={\"client_secret\":\"" + mcptest.Secret + "\"}", url},
		"use --callback-port":      {url, "9696"},
		"contradict":               {url, "--stateful-tools", "--stateless-tools"},
		"--transport wants":        {url, "--transport", "sse"},
		"--post-only forbids":      {url, "--transport", "sse-only", "--post-only"},
		"no-break space":           {url, "--header", "Authorization: Bearer\u00a0" + mcptest.Secret},
		"missing the server's URL": {"stdio"},
		"got 3 arguments":          {"stdio", "--header", "Authorization:", "Bearer", mcptest.Secret, url},
		"unknown flag: --nope":     {"proxy", "--nope", url},
		"--retry-window":           {"stdio", "--retry-window", url},
		"Name: value":              {"stdio", "--header", mcptest.Secret, url},
		"--allow-http":             {"stdio", "--header", "Authorization: " + mcptest.Secret, "http://mcp.test/mcp"},
		"--listen wants":           {"proxy", "--listen", "8808", url},
		"--share-credentials":      {"proxy", "--listen", ":0", url},
		"bash":                     {"completion", "tcsh"},
		"takes no arguments":       {"completion", "bash", "x"},
		`command "nope"`:           {"help", "nope"},
		"are two arguments":        {"stdio", "--header Authorization: Bearer " + mcptest.Secret, url},
		"has two dashes":           {"login", "-client-secret=" + mcptest.Secret, url},
		"bad flag syntax":          {"stdio", "---header=X-Key: " + mcptest.Secret, url},
		"must be just one of":      {"stdio -H X-Key:" + mcptest.Secret},
		"invalid argument":         {"stdio", "--retry-window", "127.0.0.1/mcp?key=" + mcptest.Secret},
	} {
		stdout, stderr, status := finish(process(t, args...), "")
		assert.Equal(t, 2, status, says)
		assert.Empty(t, stdout, says)
		assert.Contains(t, stderr, says)
		assert.NotContains(t, stderr, mcptest.Secret)
	}
}

func TestHelpVersionAndCompletion(t *testing.T) {
	for args, says := range map[string]string{
		"--help":                           "Examples:",
		"stdio --help":                     "Examples:",
		"proxy --help":                     "Examples:",
		"help":                             "Examples:",
		"help login":                       "--no-browser",
		"--version":                        "resilientmcp version ",
		"completion bash":                  "complete ",
		"__complete stdio --trust-g":       "--trust-gateways",
		"__complete proxy --log-format js": "json",
	} {
		stdout, _, status := finish(process(t, strings.Fields(args)...), "")
		assert.Zero(t, status, args)
		assert.Contains(t, stdout, says, args)
	}
}

func TestStdioLogsJSONWithoutSecrets(t *testing.T) {
	url, gateway := startMCPServer(t)
	gateway.Next("initialize", mcptest.Drop)
	cmd := process(t, "stdio", "--verbose", "--log-format", "json", "--name", "shop", "--header", "X-Pass: ${PASS}", url+"?key="+mcptest.Secret)
	cmd.Env = append(cmd.Env, "PASS="+mcptest.Secret)
	stdout, stderr, status := finish(cmd, initializeLine+toolCallLine)

	assert.Zero(t, status)
	assert.Equal(t, 2, strings.Count(stdout, `"result"`))
	assert.Equal(t, mcptest.Secret, gateway.Seen("DELETE")[0].Header.Get("X-Pass"))
	assert.Contains(t, stderr, "resend")
	assert.Contains(t, stderr, `"server":"shop","method":"tools/call","tool":"write"`)
	assert.NotContains(t, stderr, mcptest.Secret)
	for line := range strings.Lines(stderr) {
		assert.True(t, json.Valid([]byte(line)), line)
	}
}

func TestHTTPSProxyAndPrivateCA(t *testing.T) {
	server := httptest.NewTLSServer(new(mcptest.Server))
	defer server.Close()
	tunnel := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "CONNECT example.com:443", r.Method+" "+r.Host)
		assert.NoError(t, tunnelTo(w, server.Listener.Addr()))
	}))
	defer tunnel.Close()
	ca := filepath.Join(t.TempDir(), "ca.pem")
	require.NoError(t, os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))

	// The test certificate has this name, and the tunnel leads it to loopback.
	cmd := process(t, "stdio", "--ca-file", ca, "https://example.com/mcp")
	cmd.Env = append(cmd.Env, "HTTPS_PROXY="+tunnel.URL)
	stdout, stderr, _ := finish(cmd, initializeLine)
	assert.Contains(t, stdout, `"result"`, stderr)
}

func tunnelTo(w http.ResponseWriter, address net.Addr) error {
	far, err := net.Dial("tcp", address.String())
	if err != nil {
		return err
	}
	defer far.Close()
	near, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return err
	}
	defer near.Close()
	_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
	go func() { _, _ = io.Copy(near, far) }()
	_, _ = io.Copy(far, near)
	return nil
}

// startPiped starts cmd, gives it input without an end, and returns its first line of output.
func startPiped(t *testing.T, cmd *exec.Cmd, input string) (stdin io.Writer, stdout io.Closer, line string) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no signals to send")
	}
	in, err := cmd.StdinPipe()
	require.NoError(t, err)
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	_, err = io.WriteString(in, input)
	require.NoError(t, err)
	line, err = bufio.NewReader(out).ReadString('\n')
	require.NoError(t, err)
	return in, out, strings.TrimSpace(line)
}

func TestStdioDeletesItsSessionOnASignal(t *testing.T) {
	for _, signal := range []os.Signal{os.Interrupt, syscall.SIGTERM} {
		url, gateway := startMCPServer(t)
		cmd := process(t, "stdio", url)
		startPiped(t, cmd, initializeLine)
		require.NoError(t, cmd.Process.Signal(signal))
		require.NoError(t, cmd.Wait())
		assert.Len(t, gateway.Seen("DELETE"), 1)
	}
}

func TestStdioDeletesItsSessionWhenTheHostClosesItsOutput(t *testing.T) {
	url, gateway := startMCPServer(t)
	cmd := process(t, "stdio", url)
	stdin, stdout, _ := startPiped(t, cmd, initializeLine)
	require.NoError(t, stdout.Close())
	_, err := io.WriteString(stdin, toolCallLine)
	require.NoError(t, err)
	require.EqualError(t, cmd.Wait(), "exit status 1")
	assert.Len(t, gateway.Seen("DELETE"), 1)
}

func TestProxyPrintsItsURLAndEndsOnASignal(t *testing.T) {
	url, _ := startMCPServer(t)
	cmd := process(t, "proxy", url+"?key="+mcptest.Secret)
	_, _, local := startPiped(t, cmd, "")
	require.Regexp(t, `^http://127\.0\.0\.1:\d+/mcp$`, local)

	resp, err := http.Post(local, mcptest.JSON, strings.NewReader(initializeLine)) //nolint:gosec // It is loopback.
	require.NoError(t, err)
	resp.Body.Close()
	assert.NotEmpty(t, resp.Header.Get("Mcp-Session-Id"))

	_, stderr, status := finish(process(t, "proxy", "--listen", resp.Request.URL.Host, url), "")
	assert.Equal(t, 1, status, "its port is taken")
	assert.Contains(t, stderr, resp.Request.URL.Host)

	require.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
	assert.NoError(t, cmd.Wait())
}

func TestURLAloneMeansStdio(t *testing.T) {
	url, _ := startMCPServer(t)
	for _, args := range [][]string{{url, "--transport", "http-only"}, {"--header", "X-Tenant: t", url}} {
		stdout, stderr, _ := finish(process(t, args...), initializeLine)
		assert.Contains(t, stdout, `"result"`, stderr)
	}
}

func TestProxyThatWantsCredentialsIsNamed(t *testing.T) {
	refuser := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusProxyAuthRequired) }))
	defer refuser.Close()
	cmd := process(t, "https://mcp.test/mcp", "--retry-window", "1ms")
	cmd.Env = append(cmd.Env, "HTTPS_PROXY="+refuser.URL)
	stdout, _, _ := finish(cmd, initializeLine)
	assert.Contains(t, stdout, "407")
}
