package parts

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// A Gateway is a real proxy that speaks HTTP/2 over TLS to its clients.
type Gateway struct {
	*Process
	roots *x509.CertPool
	pem   string // the file with its certificate and key
}

func newGateway(t testing.TB, name string) *Gateway {
	t.Helper()
	// httptest has a certificate for loopback.
	donor := httptest.NewTLSServer(nil)
	donor.Close()
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)

	g := &Gateway{Process: NewProcess(t, name), roots: x509.NewCertPool(), pem: filepath.Join(t.TempDir(), "tls.pem")}
	g.roots.AddCert(donor.Certificate())
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw})
	keyPEM := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})
	WriteFile(t, g.pem, string(certPEM)+string(keyPEM))
	return g
}

// URL returns the MCP endpoint that the gateway leads to.
func (g *Gateway) URL() string { return "https://" + g.Addr + "/mcp" }

// Trust makes base accept the gateway's certificate, and returns it.
func (g *Gateway) Trust(base *http.Transport) *http.Transport {
	if base.TLSClientConfig == nil {
		base.TLSClientConfig = &tls.Config{MinVersion: tls.VersionTLS12}
	}
	base.TLSClientConfig.RootCAs = g.roots
	return base
}

// awaitStatus waits until the gateway answers an OPTIONS request with a status that
// satisfies want.
func (g *Gateway) awaitStatus(what string, want func(status int) bool) {
	g.t.Helper()
	client := &http.Client{Transport: g.Trust(&http.Transport{DisableKeepAlives: true}), Timeout: Patience}
	req, err := http.NewRequestWithContext(g.t.Context(), http.MethodOptions, g.URL(), nil)
	require.NoError(g.t, err)
	g.await(what, func() bool {
		resp, err := client.Do(req)
		if err != nil {
			return false
		}
		_ = resp.Body.Close()
		return want(resp.StatusCode)
	})
}

func port(addr string) string {
	_, port, _ := net.SplitHostPort(addr)
	return port
}
