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

var contenders = []struct {
	name string
	wrap wrapper
}{
	{"bare", func(base http.RoundTripper) http.RoundTripper { return base }},
	{"retryablehttp", func(base http.RoundTripper) http.RoundTripper {
		c := retryablehttp.NewClient()
		c.HTTPClient, c.Logger = &http.Client{Transport: base}, nil
		c.RetryWaitMin, c.RetryWaitMax = firstWait, longestWait
		return &retryablehttp.RoundTripper{Client: c}
	}},
	{"failsafe", func(base http.RoundTripper) http.RoundTripper {
		policy := failsafehttp.NewRetryPolicyBuilder().WithMaxRetries(4).WithBackoff(firstWait, longestWait).Build()
		return failsafehttp.NewRoundTripper(base, policy)
	}},
	{"resilientmcp", func(base http.RoundTripper) http.RoundTripper { return resilientmcp.NewTransport(base) }},
}

func forEachContender(b *testing.B, run func(*testing.B, wrapper)) {
	for _, c := range contenders {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			run(b, c.wrap)
		})
	}
}
