package resilientmcp

import (
	"net/http"
	"regexp"
)

// Given a GetBody, net/http's HTTP/2 client sends a request again after a GOAWAY
// or a REFUSED_STREAM, which prove that it did not run, but also after a
// PROTOCOL_ERROR, which proves nothing. Without GetBody it reports all three, and
// the retry loop can tell them apart.

// preventReplay takes GetBody from a request that must not run twice. HTTP/1 keeps
// it, for it replays only what was never written. So does a base of another
// type, which may need it to sign the body.
func (c *call) preventReplay(base http.RoundTripper, req *http.Request) {
	if _, direct := base.(*http.Transport); direct && c.endpoint.usesHTTP2() && !c.safeOAuth && !methods[c.method()].safe {
		req.GetBody = nil
	}
}

func (c *call) noteHTTPVersion(resp *http.Response) {
	if http2 := resp.ProtoMajor == 2; http2 != c.endpoint.usesHTTP2() {
		c.ensureEndpoint().http2.Store(http2)
	}
}

func (e *endpoint) usesHTTP2() bool { return e != nil && e.http2.Load() }

// net/http exports no type for this error. Should its text change, such a
// request fails as one that may have run.
var unreplayed = regexp.MustCompile(`cannot retry err \[.*(REFUSED_STREAM|graceful shutdown GOAWAY)`)

func refusedByHTTP2(err error) bool { return unreplayed.MatchString(err.Error()) }
