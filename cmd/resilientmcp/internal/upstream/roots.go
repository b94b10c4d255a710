package upstream

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"sync"
)

// nodeCAVariable names the file of certificates that Node's programs trust too, and so
// that a snippet for mcp-remote may set.
const nodeCAVariable = "NODE_EXTRA_CA_CERTS"

// trustUsersCertificates has s.Base trust them beside the system's, if the user has any.
func (s *Server) trustUsersCertificates() error {
	given, err := readCertificates(s.Config.CAFile)
	if err != nil {
		return fmt.Errorf("--ca-file: %w", err)
	}
	nodes, err := readCertificates(os.Getenv(nodeCAVariable))
	if err != nil {
		s.Logger.Warn("resilientmcp: "+nodeCAVariable+" is ignored", "error", err)
	}
	if given == nil && nodes == nil {
		return nil
	}

	// Parsing a system's certificates takes longer than all the rest of a start. So the pool,
	// which the clones of s.Base share, is filled only for the first request that needs it.
	roots := x509.NewCertPool()
	s.Base.TLSClientConfig.RootCAs = roots
	beforeTLS(s.Base, sync.OnceFunc(func() {
		system, err := x509.SystemCertPool()
		if err != nil {
			s.Logger.Warn("resilientmcp: the system's certificates cannot be read", "error", err)
		} else {
			*roots = *system
		}
		roots.AppendCertsFromPEM(given)
		roots.AppendCertsFromPEM(nodes)
	}))
	return nil
}

// beforeTLS has base call prepare for each request that goes over TLS, to its server or to a
// proxy. net/http asks for a request's proxy before it connects, and has no other such hook.
func beforeTLS(base *http.Transport, prepare func()) {
	proxyFor := base.Proxy
	base.Proxy = func(req *http.Request) (*url.URL, error) {
		proxy, err := proxyFor(req)
		if req.URL.Scheme == "https" || proxy != nil && proxy.Scheme == "https" {
			prepare()
		}
		return proxy, err
	}
}

// readCertificates returns the content of a PEM file that has a certificate, or nil if path is empty.
func readCertificates(path string) ([]byte, error) {
	if path == "" {
		return nil, nil
	}
	data, err := os.ReadFile(path) //nolint:gosec // The user names the file.
	if err != nil {
		return nil, errors.Unwrap(err) // without the path
	}
	// It stops at the first, for the file may be a copy of the system's bundle.
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		if x509.NewCertPool().AppendCertsFromPEM(pem.EncodeToMemory(block)) {
			return data, nil
		}
	}
	return nil, errors.New("it holds no PEM certificate")
}
