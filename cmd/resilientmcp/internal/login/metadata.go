package login

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/netguard"
)

const maxDocument = 1 << 20

var (
	errNoDocument = errors.New("there is no document")

	// Some sites answer every path with their front page.
	errOtherDocument = fmt.Errorf("%w of that kind", errNoDocument)
)

// resourceMetadata is a server's document (RFC 9728).
type resourceMetadata struct {
	Resource             string   `json:"resource"`
	AuthorizationServers []string `json:"authorization_servers"`
	Scopes               []string `json:"scopes_supported"`
}

func (m resourceMetadata) present() bool { return m.Resource != "" }

// providerMetadata is a provider's document (RFC 8414, OpenID Connect).
type providerMetadata struct {
	Issuer                string   `json:"issuer"`
	AuthorizationEndpoint string   `json:"authorization_endpoint"`
	DeviceEndpoint        string   `json:"device_authorization_endpoint"`
	TokenEndpoint         string   `json:"token_endpoint"`
	RegistrationEndpoint  string   `json:"registration_endpoint"`
	RevocationEndpoint    string   `json:"revocation_endpoint"`
	Scopes                []string `json:"scopes_supported"`
	AuthMethods           []string `json:"token_endpoint_auth_methods_supported"`
	PKCEMethods           []string `json:"code_challenge_methods_supported"`
	SendsIssuer           bool     `json:"authorization_response_iss_parameter_supported"`
	TakesClientDocuments  bool     `json:"client_id_metadata_document_supported"`
}

func (m providerMetadata) present() bool { return m.Issuer != "" || m.TokenEndpoint != "" }

// fetchDocument returns the document at place. It fails with errNoDocument only if the
// answer shows that there is none. go-sdk's functions do not tell that from a failure.
func fetchDocument[T interface{ present() bool }](ctx context.Context, client *http.Client, place string) (T, error) {
	var document T
	data, err := fetch(ctx, client, place)
	if err != nil {
		return document, err
	}
	if !bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) {
		return document, errOtherDocument
	}
	err = json.Unmarshal(data, &document)
	if err != nil {
		return document, errors.New("it is malformed, or larger than 1 MiB")
	}
	if !document.present() {
		return document, errOtherDocument
	}
	return document, nil
}

var errInsecureMetadata = errors.New("metadata is taken only over HTTPS or from loopback")

func fetch(ctx context.Context, client *http.Client, place string) ([]byte, error) {
	if !isSecure(place) {
		return nil, errInsecureMetadata
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, place, nil)
	if err != nil {
		return nil, errors.New(describe(err))
	}
	req.Header.Set("Accept", mcp.JSON)
	resp, err := client.Do(req)
	switch {
	case errors.Is(err, netguard.ErrPrivateAddress):
		return nil, fmt.Errorf("%s; --private-network allows that", describe(err))
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return nil, fmt.Errorf("%s; if a private CA signed it, pass that with --ca-file", describe(err))
	case err != nil:
		return nil, errors.New(describe(err))
	}
	defer resp.Body.Close()
	switch {
	case resp.Request != nil && !isSecure(resp.Request.URL.String()):
		return nil, errInsecureMetadata
	case isLasting4xx(resp.StatusCode):
		return nil, errNoDocument
	case resp.StatusCode/100 != 2:
		return nil, fmt.Errorf("the answer was HTTP %d", resp.StatusCode)
	}
	data, err := io.ReadAll(io.LimitReader(resp.Body, maxDocument))
	if err != nil {
		return nil, errors.New(describe(err))
	}
	return bytes.TrimPrefix(data, []byte("\ufeff")), nil
}

// isLasting4xx reports whether status refuses a request, and not just for the moment.
func isLasting4xx(status int) bool {
	return status/100 == 4 && !fault.IsPassing4xx(status) && status != http.StatusProxyAuthRequired
}
