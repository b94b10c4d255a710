package login

import (
	"cmp"
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"
)

var errInterrupted = errors.New("the login was interrupted")

// A callback is the loopback page to which the provider sends the user's browser back.
type callback struct {
	url    *url.URL
	path   string
	server *http.Server
	visits chan *visit

	mu    sync.Mutex
	state string // of the visit that is expected, if one is
}

// A visit is the browser's return. The browser waits until show or redirect is called.
type visit struct {
	query  url.Values
	answer chan http.HandlerFunc
}

// listenForCallback serves redirect, on a free port if that has none.
func listenForCallback(redirect *url.URL) (*callback, error) {
	host := redirect.Hostname()
	byName := strings.EqualFold(host, "localhost")
	address := host
	if byName {
		address = "127.0.0.1"
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(address, cmp.Or(redirect.Port(), "0")))
	if err != nil {
		return nil, fmt.Errorf("listening for the browser: %w", err)
	}
	c := &callback{url: redirect, path: cmp.Or(redirect.Path, "/"), visits: make(chan *visit, 1)}
	c.url.Host = net.JoinHostPort(host, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	c.server = &http.Server{Handler: c, ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = c.server.Serve(listener) }()
	if byName {
		c.useLocalhost()
	}
	return c, nil
}

// useLocalhost puts that name in the URL. Browsers may take it for ::1, so that is served too, where there is one.
func (c *callback) useLocalhost() {
	c.url.Host = net.JoinHostPort("localhost", c.url.Port())
	listener, err := net.Listen("tcp", net.JoinHostPort("::1", c.url.Port()))
	if err == nil {
		go func() { _ = c.server.Serve(listener) }()
	}
}

// expect has c take one visit with that state.
func (c *callback) expect(state string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.state = state
}

// claim reports whether state is the expected one, which it then no longer is.
func (c *callback) claim(state string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.state == "" || subtle.ConstantTimeCompare([]byte(state), []byte(c.state)) != 1 {
		return false
	}
	c.state = ""
	return true
}

// ServeHTTP takes the visit that is expected. Any web page can send a request
// here, so no other ends the login.
func (c *callback) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Referrer-Policy", "no-referrer")
	if r.Method != http.MethodGet || r.URL.Path != c.path {
		http.NotFound(w, r)
		return
	}
	v := &visit{query: r.URL.Query(), answer: make(chan http.HandlerFunc, 1)}
	if !c.claim(v.query.Get("state")) {
		http.Error(w, "This is not the login that resilientmcp is waiting for. Use the page that it opened last.", http.StatusBadRequest)
		return
	}
	c.visits <- v
	select {
	case answer := <-v.answer:
		answer(w, r)
	case <-r.Context().Done():
	}
}

// wait returns the visit that was expected.
func (c *callback) wait(ctx context.Context) (*visit, error) {
	select {
	case v := <-c.visits:
		return v, nil
	case <-time.After(userTimeout):
		return nil, declinedError{fmt.Errorf("the browser did not come back within %v", userTimeout)}
	case <-ctx.Done():
	}
	cause := context.Cause(ctx)
	if errors.Is(cause, errNoBrowser) {
		return nil, cause
	}
	return nil, errInterrupted
}

// close lets the browser have its page. It does not wait long for the spare
// connections that browsers open.
func (c *callback) close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = c.server.Shutdown(ctx)
	_ = c.server.Close()
}

// show gives the browser plain text, since that may quote the provider.
func (v *visit) show(text string) {
	v.answer <- func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		_, _ = io.WriteString(w, text)
	}
}

func (v *visit) redirect(page string) {
	v.answer <- func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, page, http.StatusFound) }
}

func successPage(host string, renewable bool) string {
	text := "resilientmcp is logged in to " + host + ".\n\n"
	if !renewable {
		text += "But " + noRefreshToken + ".\n\n"
	}
	return text + "You can close this page, and go back to your application or terminal.\n"
}

func failurePage(err error) string {
	return "resilientmcp is not logged in: " + err.Error() + ".\n\n" +
		"You can close this page. To try again, run `resilientmcp login` with the server's URL in a terminal.\n"
}
