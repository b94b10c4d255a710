package resilientmcp

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"time"
)

// HTTP/2 pings and TCP keep-alive each find a silent connection after 25 s.
const (
	pingAfter   = 15 * time.Second
	pingTimeout = 10 * time.Second

	keepAliveAfter    = 10 * time.Second
	keepAliveInterval = 5 * time.Second
	keepAliveProbes   = 3
)

const maxIdleConnsPerHost = 100

// NewBaseTransport returns a transport with the settings of [http.DefaultTransport],
// tuned for long sessions with bursts of calls:
//
//   - It finds a silent connection within 30 s, by HTTP/2 pings and TCP keep-alive.
//   - It keeps up to 100 idle connections to a host, and not 2.
//   - It resumes TLS sessions.
//
// To keep the last, change the fields of its TLSClientConfig rather than replace it.
func NewBaseTransport() *http.Transport {
	t := defaultSettings().Clone()
	t.MaxIdleConnsPerHost = max(t.MaxIdleConnsPerHost, maxIdleConnsPerHost)
	if t.DialContext != nil {
		t.DialContext = withKeepAlive(t.DialContext)
	}
	if t.HTTP2 == nil {
		t.HTTP2 = &http.HTTP2Config{}
	}
	t.HTTP2.SendPingTimeout, t.HTTP2.PingTimeout = pingAfter, pingTimeout
	if t.TLSClientConfig == nil {
		t.TLSClientConfig = &tls.Config{MinVersion: tls.VersionTLS12}
	}
	t.TLSClientConfig.ClientSessionCache = tls.NewLRUClientSessionCache(0)
	return t
}

// defaultSettings returns http.DefaultTransport, or what it was before it was wrapped.
func defaultSettings() *http.Transport {
	for _, candidate := range []http.RoundTripper{http.DefaultTransport, initialDefault} {
		if t, ok := candidate.(*http.Transport); ok {
			return t
		}
	}
	return &http.Transport{Proxy: http.ProxyFromEnvironment, DialContext: new(net.Dialer).DialContext, ForceAttemptHTTP2: true}
}

type dialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

func withKeepAlive(dial dialFunc) dialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if tcp, ok := conn.(*net.TCPConn); ok && err == nil {
			// A system that lacks these settings still has a working connection.
			_ = tcp.SetKeepAliveConfig(net.KeepAliveConfig{Enable: true, Idle: keepAliveAfter, Interval: keepAliveInterval, Count: keepAliveProbes})
		}
		return conn, err
	}
}
