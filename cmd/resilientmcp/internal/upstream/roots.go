package upstream

import (
	"crypto/x509"
	"errors"
	"fmt"
	"os"
)

// nodeCAVariable names the file of certificates that Node's programs trust too, and so
// that a snippet for mcp-remote may set.
const nodeCAVariable = "NODE_EXTRA_CA_CERTS"

// trustedRoots returns the system's certificates and the user's, or nil if the user has none.
func (s *Server) trustedRoots() (*x509.CertPool, error) {
	caFile, nodeFile := s.Config.CAFile, os.Getenv(nodeCAVariable)
	if caFile == "" && nodeFile == "" {
		return nil, nil
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		return nil, fmt.Errorf("reading the system's certificates: %w", err)
	}
	err = addCertificates(roots, caFile)
	if err != nil {
		return nil, fmt.Errorf("--ca-file: %w", err)
	}
	err = addCertificates(roots, nodeFile)
	if err != nil {
		s.Logger.Warn("resilientmcp: "+nodeCAVariable+" is ignored", "error", err)
	}
	return roots, nil
}

// addCertificates adds those of the PEM file at path, unless that is empty.
func addCertificates(roots *x509.CertPool, path string) error {
	if path == "" {
		return nil
	}
	pem, err := os.ReadFile(path) //nolint:gosec // The user names the file.
	if err != nil {
		return errors.Unwrap(err) // without the path
	}
	if !roots.AppendCertsFromPEM(pem) {
		return errors.New("it holds no PEM certificate")
	}
	return nil
}
