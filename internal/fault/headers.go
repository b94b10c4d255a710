package fault

import (
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/mcp"
)

// This file reads the headers of a response.

// retryAfter returns the wait that a response asks for, or zero.
func retryAfter(h http.Header, now time.Time) time.Duration {
	const most = 999_999_999 // seconds, which a Duration holds with room for sums
	value := strings.TrimSpace(mcp.Header(h, "Retry-After"))
	if date, err := http.ParseTime(value); err == nil {
		// The two clocks may differ, so a date counts from the server's own.
		if serverNow, err := http.ParseTime(mcp.Header(h, "Date")); err == nil {
			now = serverNow
		}
		return min(max(date.Sub(now), 0), most*time.Second)
	}
	// ParseUint gives zero for junk, and its largest value for too many digits.
	seconds, _ := strconv.ParseUint(value, 10, 32)
	return time.Duration(min(seconds, most)) * time.Second
}

// requestIDHeaders are where gateways put their id for a request, the most common first.
var requestIDHeaders = []string{
	"X-Request-Id", "Request-Id", "X-Correlation-Id", "X-Amzn-Requestid", "X-Amz-Apigw-Id", "Apigw-Requestid",
	"Apim-Request-Id", "X-Ms-Request-Id", "X-Kong-Request-Id", "X-Databricks-Request-Id", "Fly-Request-Id",
	"X-Vercel-Id", "Cf-Ray", "X-Amz-Cf-Id", "X-Azure-Ref", "X-Cloud-Trace-Context", "X-Amzn-Trace-Id",
}

// RequestID returns a gateway's id for the request that h answers. An id that is
// not a short line of printable ASCII counts as none, for it goes into logs.
func RequestID(h http.Header) string {
	const maxLength = 200
	isUnprintable := func(r rune) bool { return r < ' ' || r > '~' }
	for _, name := range requestIDHeaders {
		id := mcp.Header(h, name)
		if id != "" && len(id) <= maxLength && !strings.ContainsFunc(id, isUnprintable) {
			return id
		}
	}
	return ""
}

// RequestIDHeader returns a header that holds nothing of h but its [RequestID].
func RequestIDHeader(h http.Header) http.Header {
	return http.Header{requestIDHeaders[0]: {RequestID(h)}}
}
