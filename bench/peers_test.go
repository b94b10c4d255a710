// Package bench measures the transport beside a bare one and two retry libraries.
package bench

import (
	"net/http"
	"testing"
	"time"

	"github.com/failsafe-go/failsafe-go/failsafehttp"
	"github.com/hashicorp/go-retryablehttp"
	"github.com/resilientmcp/resilientmcp"
)

type wrapper func(http.RoundTripper) http.RoundTripper

// The peers start at the transport's first wait, so that goodput compares
// policies and not defaults.
const firstWait, longestWait = 150 * time.Millisecond, 1200 * time.Millisecond

// A contender is a way to make an HTTP client.
type contender struct {
	name    string
	newBase func() *http.Transport // the base that its users get by default
	wrap    wrapper
}

func defaultBase() *http.Transport { return http.DefaultTransport.(*http.Transport).Clone() }

func retryableBase() *http.Transport {
	return retryablehttp.NewClient().HTTPClient.Transport.(*http.Transport)
}

func unwrapped(base http.RoundTripper) http.RoundTripper { return base }

var contenders = []contender{
	{"bare", defaultBase, unwrapped},
	{"retryablehttp", retryableBase, func(base http.RoundTripper) http.RoundTripper {
		c := retryablehttp.NewClient()
		c.HTTPClient, c.Logger = &http.Client{Transport: base}, nil
		c.RetryWaitMin, c.RetryWaitMax = firstWait, longestWait
		return &retryablehttp.RoundTripper{Client: c}
	}},
	{"failsafe", defaultBase, func(base http.RoundTripper) http.RoundTripper {
		policy := failsafehttp.NewRetryPolicyBuilder().WithMaxRetries(4).WithBackoff(firstWait, longestWait).Build()
		return failsafehttp.NewRoundTripper(base, policy)
	}},
	{"resilientmcp", resilientmcp.NewBaseTransport, func(base http.RoundTripper) http.RoundTripper {
		return resilientmcp.NewClient(base).Transport
	}},
}

func forEachContender(b *testing.B, run func(*testing.B, wrapper)) {
	for _, c := range contenders {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			run(b, c.wrap)
		})
	}
}
