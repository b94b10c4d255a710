package interop

import (
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"golang.org/x/oauth2"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
)

// A renewable is a source of tokens, of which only the latest is good.
type renewable struct{ renewed atomic.Bool }

func (s *renewable) current() string {
	if s.renewed.Load() {
		return "new"
	}
	return "old"
}

func (s *renewable) Token() (*oauth2.Token, error) {
	return &oauth2.Token{AccessToken: s.current()}, nil
}

func (s *renewable) admit(w http.ResponseWriter, r *mcptest.Request) {
	if r.Header.Get("Authorization") != "Bearer "+s.current() {
		mcptest.ErrorPage(http.StatusUnauthorized).With("WWW-Authenticate", `Bearer error="invalid_token"`)(w, r)
		return
	}
	r.Forward(w)
}

// renewAndCut makes a call whose reply is cut once its token has been renewed.
func (r rig) renewAndCut(stack func(oauth2.TokenSource) http.RoundTripper) result {
	tokens := new(renewable)
	r.boot(mcp.NewMemoryEventStore(nil))
	r.Always(mcptest.Any, tokens.admit)
	r.connectWith(&http.Client{Transport: stack(tokens)})

	held := r.hold()
	tokens.renewed.Store(true)
	r.cutAll()
	r.release()
	return held()
}

// Above the library, only the SDK's own requests get the new token.
func TestTokenIsRenewedAboveBeforeAResume(t *testing.T) {
	for name, client := range map[string]func(rig) *http.Client{
		"bare":    rig.bare,
		"wrapped": func(r rig) *http.Client { return r.wrapped() },
	} {
		t.Run(name, func(t *testing.T) {
			each(t, []protocol{legacy}, func(t *testing.T, r rig) {
				start := time.Now()
				got := r.renewAndCut(func(tokens oauth2.TokenSource) http.RoundTripper {
					return &oauth2.Transport{Source: tokens, Base: client(r).Transport}
				})
				if r.sdk.name == goSDK.name { // Under mcp-go the call may fail, as it does bare.
					r.requireSuccess(got, 1)
				}
				assert.Equal(t, 1, r.ran(got.key))
				assert.Less(t, time.Since(start), 10*time.Second)
				r.requireSameSession()
			})
		})
	}
}

func TestTokenIsRenewedBeneathBeforeAResume(t *testing.T) {
	each(t, []protocol{legacy}, func(_ *testing.T, r rig) {
		got := r.renewAndCut(func(tokens oauth2.TokenSource) http.RoundTripper {
			return resilientmcp.NewClient(&oauth2.Transport{Source: tokens, Base: r.base}).Transport
		})
		r.requireSuccess(got, 1)
		r.requireSameSession()
	})
}
