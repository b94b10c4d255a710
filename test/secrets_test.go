package test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"testing"
	"time"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

const marker = "marker-5f3a9c1e77"

// constructors are the ways to make a client, by the redirects that it follows.
var constructors = map[string]func(*rig, http.RoundTripper){
	"NewClient":  (*rig).newClient,
	"WrapClient": (*rig).wrap,
	"NewTransport": func(r *rig, base http.RoundTripper) {
		r.http = &http.Client{Transport: resilientmcp.NewTransport(base, r.opts...)}
	},
}

// mcpRequests has every kind of MCP request, for a client that has a session.
var mcpRequests = map[string]func(*client) reply{
	"initialize":   func(c *client) reply { return c.with("Mcp-Session-Id", "").initialize() },
	"a probe":      func(c *client) reply { return c.with("Mcp-Session-Id", "").stateless().discover() },
	"a write":      func(c *client) reply { return c.tool("write", marker) },
	"a read":       (*client).read,
	"a batch":      func(c *client) reply { return c.post("[" + request("8", "ping", "{}") + "]") },
	"notification": func(c *client) reply { return c.post(progress) },
	"an answer":    func(c *client) reply { return c.post(`{"jsonrpc":"2.0","id":"q","result":{}}`) },
	"subscription": func(c *client) reply { return c.call("subscriptions/listen", "{}") },
	"DELETE":       (*client).delete,
	"GET": func(c *client) reply {
		return c.do(c.with("Accept", mcptest.SSE).with("Content-Type", "").request(http.MethodGet, ""))
	},
}

// oauthRequests has every kind of OAuth request, at the host and with the query of a client.
var oauthRequests = map[string]func(*client) reply{
	"a token": func(c *client) reply {
		return c.asOAuth("/token", typeForm).post("grant_type=refresh_token&refresh_token=" + marker)
	},
	"registration": func(c *client) reply {
		return c.asOAuth("/register", mcptest.JSON).post(`{"redirect_uris":["http://localhost/cb"]}`)
	},
	"metadata": func(c *client) reply {
		return c.do(c.asOAuth("/.well-known/oauth-authorization-server", "").request(http.MethodGet, ""))
	},
}

// redirectTo keeps the request's query, as most servers do.
func redirectTo(status int, location string) mcptest.Fault {
	return func(w http.ResponseWriter, r *mcptest.Request) {
		respond(status, "", "").With("Location", location+"?"+r.URL.RawQuery)(w, r)
	}
}

func TestNoErrorHoldsAMarkerFromTheURLAHeaderOrABody(t *testing.T) {
	quoting := func(status int) mcptest.Fault {
		return func(w http.ResponseWriter, r *mcptest.Request) {
			text(status, fmt.Sprint(r.URL, r.Header, r.Body))(w, r)
		}
	}
	faults := map[string]mcptest.Fault{
		"a reset": drop, "a deadline": hang, "a deadline in the body": asJSON("{").Then(hang), "a cut": cutStream,
		"a quoting 502": quoting(502), "a quoting 500": quoting(500),
		"another host": redirectTo(307, "http://other.test/mcp"), "a loop": redirectTo(307, "/mcp"),
		"another method": redirectTo(302, "/login"), "no URL": redirectTo(307, "http://[::1"),
		"no connection": nil,
	}
	urls := []string{endpoint + "?key=" + marker, endpoint + "?" + marker, "http://" + marker + ":pw@mcp.test/mcp?"}
	requests := maps.Clone(mcpRequests)
	maps.Copy(requests, oauthRequests)
	for constructor, use := range constructors {
		for name, fault := range faults {
			t.Run(constructor+"/"+name, func(t *testing.T) {
				g := newGenerator(uint64(len(constructor + name)))
				for _, kind := range slices.Sorted(maps.Keys(requests)) {
					test(t, func(t *testing.T, r *rig) {
						use(r, r.network.Transport())
						c := r.client().at(oneOf(g, urls)).with("X-Api-Key", marker).connect()
						if fault == nil {
							r.network.Down()
						} else {
							r.Always(mcptest.Any, fault)
						}
						c, outcome := c.within(oneOf(g, []time.Duration{time.Second, 30 * time.Second})).tracked()
						got := requests[kind](c)
						elapse(20 * time.Second)
						assert.NotContains(t, fmt.Sprint(got.err, got.body, outcome().Err, r.logged()), marker, kind)
					})
				}
			})
		}
	}
}

func TestAnEndedContextIsStillFoundBehindASecretURL(t *testing.T) {
	for _, kind := range []string{"a write", "a read", "initialize", "subscription", "GET"} {
		for name, limit := range map[string]time.Duration{"before": -time.Second, "during": 100 * time.Millisecond} {
			subtest(t, kind+"/"+name, func(t *testing.T, r *rig) {
				c := r.client().at(endpoint + "?key=" + marker).connect()
				r.Always(mcptest.Any, hang)
				got := mcpRequests[kind](c.within(limit))
				require.ErrorIs(t, got.err, context.DeadlineExceeded)
				assert.NotContains(t, got.err.Error(), marker)
				assert.Equal(t, mcptest.SSE, got.header.Get("Content-Type"), "as JSON it would end go-sdk's session")
			})
		}
	}
}

func TestAClientsOwnLimitsShowNoSecret(t *testing.T) {
	for kind, send := range mcpRequests {
		subtest(t, kind+"/Timeout", func(t *testing.T, r *rig) {
			c := r.client().at(endpoint + "?key=" + marker).connect()
			r.http.Timeout = time.Second
			r.Always(mcptest.Any, hang)
			got := send(c)
			assert.NotContains(t, fmt.Sprint(got.err, got.body), marker)
		})
		for name, location := range map[string]mcptest.Fault{
			"with the query": redirectTo(307, "/new"), "without": respond(307, "", "").With("Location", "/new"),
		} {
			subtest(t, kind+"/CheckRedirect/"+name, func(t *testing.T, r *rig) {
				refuse := func(*http.Request, []*http.Request) error { return errors.New("no redirects") }
				r.http = resilientmcp.WrapClient(&http.Client{Transport: r.network.Transport(), CheckRedirect: refuse})
				c := r.client().at(endpoint + "?key=" + marker).connect()
				r.Always(mcptest.Any, location)
				got := send(c.within(time.Minute))
				assert.NotContains(t, fmt.Sprint(got.err, got.body), marker)
				assert.Zero(t, r.count("/new"))
			})
		}
	}
}

func TestAnMCPRequestFollowsOnlySafeRedirects(t *testing.T) {
	for constructor, use := range constructors {
		for _, tc := range []struct {
			from, to string
			follows  bool
		}{
			{endpoint, "/new", true},
			{endpoint, "https://mcp.test/new", true},
			{endpoint, "http://other.test/new", false},
			{endpoint, "http://sub.mcp.test/new", false},
			{endpoint, "http://mcp.test:8080/new", false},
			{"https://mcp.test/mcp", "http://mcp.test/new", false},
		} {
			t.Run(fmt.Sprint(constructor, tc), func(t *testing.T) {
				for kind, send := range mcpRequests {
					test(t, func(t *testing.T, r *rig) {
						network := r.network.Transport()
						network.DialTLSContext = r.network.Dial
						use(r, network)
						c := r.client().at(tc.from).connect()
						r.Always("/mcp", respond(307, "", "").With("Location", tc.to))
						send(c.within(10 * time.Second))
						assert.Equal(t, tc.follows, r.count("/new") > 0, kind)
					})
				}
			})
		}
	}
	subtest(t, "unless the client has a policy of its own", func(_ *testing.T, r *rig) {
		anywhere := func(*http.Request, []*http.Request) error { return nil }
		r.http = resilientmcp.WrapClient(&http.Client{Transport: r.network.Transport(), CheckRedirect: anywhere})
		r.Always("/mcp", respond(307, "", "").With("Location", "http://other.test/new"))
		r.connect().write().succeeded()
	})
}

func TestAKeyInThePathStaysOutOfAFailedHandshake(t *testing.T) {
	for _, key := range []string{"k3y-0123456789abcdefghijklmn", "123e4567-e89b-12d3-a456-426614174000"} {
		subtest(t, key, func(t *testing.T, r *rig) {
			r.network.Down()
			got := r.client().at(origin + "/s/" + key + "/mcp").initialize()
			assert.Contains(t, got.failed().Get("message").Str, "the connection was refused")
			assert.NotContains(t, got.body, key)
		})
	}
}

func TestASecretIsRedactedHoweverJSONEscapesIt(t *testing.T) {
	const token = "abc/def+ghi<jkl"
	for name, escaped := range map[string]string{
		"as PHP does": `abc\/def+ghi<jkl`,
		"as Go does":  `abc/def+ghi\u003cjkl`,
		"as C# does":  `abc/def\u002Bghi\u003Cjkl`,
		"a letter":    `\u0061bc/def+ghi<jkl`,
	} {
		quoted := `"bad ` + escaped + `"`
		own := `{"jsonrpc":"2.0","id":$id,"error":{"code":-1,"message":` + quoted + `,"data":{` + quoted + `:[` + quoted + `,1.50]}}}`
		subtest(t, name, func(t *testing.T, r *rig) {
			r.Next("tools/call", respond(422, mcptest.JSON, own), respond(500, mcptest.JSON, own))
			c := r.connect().with("Authorization", "Bearer "+token)
			const want = `{"code":-1,"message":"bad [redacted]","data":{"bad [redacted]":["bad [redacted]",1.50]}}`
			assert.JSONEq(t, want, c.write().response().Get("error").Raw)
			assert.JSONEq(t, want, c.write().failed().Get("data.serverError").Raw)

			r.Next("/token", respond(400, mcptest.JSON, `{"error":"invalid_grant","error_description":`+quoted+`}`))
			got := r.form("grant_type=refresh_token&refresh_token=" + url.QueryEscape(token))
			assert.Equal(t, "bad [redacted]", gjson.Get(got.body, "error_description").Str)
		})
	}
}

func TestASecretIsRedactedInEachFormThatAServerMayQuote(t *testing.T) {
	for name, tc := range map[string]struct{ url, header, value, quoted string }{
		"a query's value, as sent": {endpoint + "?v=1&key=top%2Bsecret", "Accept-Language", "en", "top%2Bsecret"},
		"a key as the user's name": {"http://top-secret:@mcp.test/mcp", "Accept-Language", "en", "top-secret"},
		"a cookie in quotes":       {endpoint, "Cookie", `id="top-secret"`, "top-secret"},
		"a parameter":              {endpoint, "Authorization", `Token token=top-secret,realm="a"`, "top-secret"},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.Next("tools/call", rpcError(422, "$id", -1, "bad key "+tc.quoted))
			got := r.client().at(tc.url).with(tc.header, tc.value).connect().write()
			assert.Equal(t, "bad key [redacted]", got.response().Get("error.message").Str)
		})
	}
	subtest(t, "but a protocol version is none", func(t *testing.T, r *rig) {
		r.Next("server/discover", rpcError(400, "$id", -32022, "supported: "+version))
		assert.Contains(t, r.client().at(endpoint+"?api-version="+version).discover().body, version)
	})
}

func TestTheStreamOfAServerThatRedirectsAndHasNoSessionsHidesItsURL(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		r.Always("/mcp", respond(307, "", "").With("Location", "/mcp/?key=marker"))
		c := r.client().at(endpoint+"?key=marker").connect().with("Mcp-Session-Id", "")
		r.network.Down()

		get := c.within(time.Second).with("Accept", mcptest.SSE).request(http.MethodGet, "")
		if err := c.do(get).err; err != nil {
			assert.NotContains(t, err.Error(), "marker")
		}
	})
}
