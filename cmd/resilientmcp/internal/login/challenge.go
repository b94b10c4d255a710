package login

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/urls"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/netguard"
)

const (
	challengeHeader = "Www-Authenticate"

	// remappedHeader is the name under which AWS's API Gateway passes on a challenge.
	remappedHeader = "X-Amzn-Remapped-Www-Authenticate"

	challengeTimeout = 30 * time.Second

	initialize = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25",` +
		`"capabilities":{},"clientInfo":{"name":"resilientmcp login","version":"1"}}}`
	listTools = `{"jsonrpc":"2.0","id":2,"method":"tools/list"}`
)

var (
	bearerScheme = regexp.MustCompile(`(?i)(^|,)\s*bearer($|[\s,])`)

	// scopeToken is RFC 6749's, less the characters that are special in some shell even within quotes.
	scopeToken = regexp.MustCompile("^[^\\x00-\\x20\"'`\\\\\\x7f-\\x{10ffff}]+$")
)

// A challenge is what a server's answer says about logging in.
type challenge struct {
	status   int
	endpoint *url.URL // that answered, without its query

	present     bool // the answer has a WWW-Authenticate of any scheme
	bearer      bool // it is Bearer, or names the metadata that says how to get such a token
	wantsScopes bool // the token is good, but not for this request
	scopes      []string
	metadataURL string
}

// readChallenge also puts a renamed challenge back under its own name.
func readChallenge(resp *http.Response, endpoint *url.URL) challenge {
	if resp.Header.Get(challengeHeader) == "" && resp.Header.Get(remappedHeader) != "" {
		resp.Header[challengeHeader] = resp.Header[remappedHeader]
	}
	header := strings.Join(resp.Header[challengeHeader], ", ")
	c := challenge{status: resp.StatusCode, endpoint: urls.Public(endpoint), present: header != "", bearer: bearerScheme.MatchString(header)}
	// A malformed header has no parameters: the metadata has well-known places too.
	offers, _ := oauthex.ParseWWWAuthenticate(resp.Header[challengeHeader])
	for _, offer := range offers {
		if offer.Scheme != "bearer" && offer.Params["resource_metadata"] == "" {
			continue
		}
		c.bearer = true
		c.wantsScopes = c.wantsScopes || c.status == http.StatusForbidden && offer.Params["error"] == "insufficient_scope"
		c.metadataURL = cmp.Or(c.metadataURL, offer.Params["resource_metadata"])
		for scope := range strings.FieldsSeq(offer.Params["scope"]) {
			if scopeToken.MatchString(scope) {
				c.scopes = append(c.scopes, scope)
			}
		}
	}
	return c
}

// RedirectAsChallenge makes a 401 of a response that sends an MCP request to another origin to
// log in, and names the server's metadata too, as Cloudflare Access does.
func RedirectAsChallenge(req *http.Request, resp *http.Response) {
	// A provider's 401 would be taken for its verdict on the login.
	if !mcp.IsRedirect(resp) || mcp.MediaType(req.Header) == mcp.Form {
		return
	}
	target, err := req.URL.Parse(resp.Header.Get("Location"))
	if err == nil && !netguard.IsOneServer(req.URL, target) && readChallenge(resp, req.URL).metadataURL != "" {
		resp.StatusCode, resp.Status = http.StatusUnauthorized, "401 Unauthorized"
		resp.Header.Del("Location")
	}
}

// askForChallenge begins a handshake without a token.
func askForChallenge(ctx context.Context, o Options) (challenge, error) {
	if o.HeaderCommand != "" {
		printed, err := runHeaderCommand(ctx, o.HeaderCommand)
		if err != nil {
			return challenge{}, err
		}
		given := o.Header
		o.Header = http.Header{}
		maps.Copy(o.Header, given)
		maps.Copy(o.Header, printed)
	}
	ctx, cancel := context.WithTimeout(ctx, challengeTimeout)
	defer cancel()
	header := http.Header{"Content-Type": {mcp.JSON}, "Accept": {mcp.AcceptBoth}}
	resp, err := sendAnonymously(ctx, o, http.MethodPost, initialize, header)
	if err != nil {
		return challenge{}, fmt.Errorf("the server could not be reached: %s", describe(err))
	}
	if id := resp.Header.Get(mcp.HeaderSession); id != "" {
		header.Set(mcp.HeaderSession, id)
		defer func() { _, _ = sendAnonymously(ctx, o, http.MethodDelete, "", header) }()
	}

	var next *http.Response
	switch resp.StatusCode {
	case http.StatusUnauthorized:
	case http.StatusNotFound, http.StatusMethodNotAllowed:
		// A server of HTTP+SSE is first asked for its stream.
		next, _ = sendAnonymously(ctx, o, http.MethodGet, "", http.Header{"Accept": {mcp.SSE}})
	default:
		// A server that lets anyone shake hands names its scopes only later.
		next, _ = sendAnonymously(ctx, o, http.MethodPost, listTools, header)
	}
	if next != nil && next.StatusCode == http.StatusUnauthorized {
		resp = next
	}
	return readChallenge(resp, resp.Request.URL), nil
}

// sendAnonymously sends the server a request with the user's headers, which a gateway
// may need, but for Authorization. The response's body is closed.
func sendAnonymously(ctx context.Context, o Options, method, body string, header http.Header) (*http.Response, error) {
	ctx, outcome := resilientmcp.TrackOutcome(ctx)
	req, err := http.NewRequestWithContext(ctx, method, o.Server.String(), strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	maps.Copy(req.Header, o.Header.Clone())
	maps.Copy(req.Header, header)
	req.Header.Del("Authorization")
	req.Host = cmp.Or(o.Header.Get("Host"), req.Host)
	resp, err := o.Client.Do(req)
	if err != nil {
		return nil, err
	}
	// The transport makes a response of a failure whose Go error would show the URL's query.
	err = outcome().Err
	resp.Body.Close()
	if err != nil && !isLasting4xx(resp.StatusCode) {
		return nil, err
	}
	return resp, nil
}
