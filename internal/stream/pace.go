package stream

import (
	"math/rand/v2"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/session"
)

const (
	// These bound a server's retry field.
	minRetry = 250 * time.Millisecond
	maxRetry = 5 * time.Minute

	// minInterval parts the connections of a stream that has no retry field.
	minInterval = time.Second

	maxRetryAfter = 15 * time.Minute

	// Connections that are of no use come some 7 times in the first 20 s, and then
	// once in 15 s at the least.
	firstBackoff = 600 * time.Millisecond
	maxBackoff   = 12 * time.Second
	jitter       = 0.2

	// stableAfter is how long a quiet stream must last to count as having worked.
	stableAfter = 5 * time.Second
)

// nextWait returns the wait after a connection that has ended in f, and counts it in m.
func nextWait(m *session.StreamMemory, conn connection, f *fault.Failure) time.Duration {
	retry := min(m.Retry, maxRetry)
	if retry == 0 {
		retry = minInterval - time.Since(conn.began)
	}
	if conn.spoke || conn.moved && m.Retry > 0 {
		m.Failures = 0
		return max(retry, minRetry)
	}
	if time.Since(conn.began) >= stableAfter && f.IsCut {
		m.Failures = 0
	}
	backoff := min(firstBackoff<<min(m.Failures, 5), maxBackoff)
	backoff += time.Duration(float64(backoff) * jitter * (2*rand.Float64() - 1))
	m.Failures++
	return max(backoff, retry, min(f.RetryAfter, maxRetryAfter))
}
