package login

import (
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

const (
	callbackPath = "/callback"
	userTimeout  = 10 * time.Minute
)

// A callback is the loopback page to which the authorization server sends the
// user's browser back.
type callback struct {
	url     string
	state   string
	server  *http.Server
	answers chan url.Values
}

func listenForCallback(port int, state string) (*callback, error) {
	listener, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(port)))
	if err != nil {
		return nil, fmt.Errorf("listening for the browser: %w", err)
	}
	c := &callback{url: "http://" + listener.Addr().String() + callbackPath, state: state, answers: make(chan url.Values, 1)}
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+callbackPath, c.serve)
	c.server = &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = c.server.Serve(listener) }()
	return c, nil
}

// serve takes the first answer that has this login's state. Any web page can
// send a request here, so one without it does not end the login.
func (c *callback) serve(w http.ResponseWriter, r *http.Request) {
	answer := r.URL.Query()
	if subtle.ConstantTimeCompare([]byte(answer.Get("state")), []byte(c.state)) != 1 {
		http.Error(w, "This is not the login that resilientmcp is waiting for.", http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("Cache-Control", "no-store")
	_, _ = io.WriteString(w, "You can close this page. resilientmcp shows the result in your terminal.\n")
	select {
	case c.answers <- answer:
	default:
	}
}

// wait returns the query with which the browser came back.
func (c *callback) wait(ctx context.Context) (url.Values, error) {
	select {
	case answer := <-c.answers:
		return answer, nil
	case <-time.After(userTimeout):
		return nil, fmt.Errorf("the browser did not come back within %v", userTimeout)
	case <-ctx.Done():
		return nil, errors.New("the login was interrupted")
	}
}

// close lets the browser have its page. It does not wait long for the spare
// connections that browsers open.
func (c *callback) close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = c.server.Shutdown(ctx)
	_ = c.server.Close()
}
