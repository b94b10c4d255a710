package login

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
	"github.com/resilientmcp/resilientmcp/internal/retry"
)

const (
	commandTimeout   = 15 * time.Second
	maxCommandOutput = 64 << 10
)

// ErrHeaderCommand is in every error that says why the header command gave no headers.
var ErrHeaderCommand = errors.New("the header command")

// A headerCommand holds the headers that the user's command printed last.
type headerCommand struct {
	line string
	life context.Context
	runs singleflight.Group

	mu       sync.Mutex
	printed  *credential
	previous *credential // requests in flight may still have it
	failedAt time.Time
}

// current returns the headers, for which the command runs if it has not yet.
func (h *headerCommand) current(ctx context.Context) (*credential, error) { return h.after(ctx, nil) }

// after returns the headers that follow stale. Concurrent callers share one run.
func (h *headerCommand) after(ctx context.Context, stale *credential) (*credential, error) {
	if printed := h.latest(); printed != stale {
		return printed, nil
	}
	select {
	case result := <-h.runs.DoChan("", func() (any, error) { return h.replace(stale) }):
		return result.Val.(*credential), result.Err
	case <-ctx.Done():
		return nil, fmt.Errorf("%w was still running when the request ended (%w)", ErrHeaderCommand, context.Cause(ctx))
	}
}

func (h *headerCommand) replace(stale *credential) (*credential, error) {
	h.mu.Lock()
	printed, failedAt := h.printed, h.failedAt
	h.mu.Unlock()
	if printed != stale {
		return printed, nil
	}
	_ = retry.Sleep(h.life, time.Until(failedAt.Add(failurePause)))
	header, err := runHeaderCommand(h.life, h.line)

	h.mu.Lock()
	defer h.mu.Unlock()
	if err != nil {
		h.failedAt = time.Now()
		return nil, err
	}
	c := &credential{header: header}
	c.renew = func(ctx context.Context) (*credential, error) { return h.renew(ctx, c) }
	h.printed, h.previous = c, h.printed
	return c, nil
}

// renew returns the headers for the one resend of a request that was refused with stale.
func (h *headerCommand) renew(ctx context.Context, stale *credential) (*credential, error) {
	next, err := h.after(ctx, stale)
	if err != nil {
		return nil, err
	}
	if maps.EqualFunc(next.header, stale.header, slices.Equal) {
		return nil, errDead
	}
	return &credential{header: next.header}, nil
}

func (h *headerCommand) latest() *credential {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.printed
}

// givesAuthorization reports whether h, which may be nil, has printed that header.
func (h *headerCommand) givesAuthorization() bool {
	if h == nil {
		return false
	}
	printed := h.latest()
	return printed != nil && printed.header.Get("Authorization") != ""
}

// values returns the values of the headers that requests may have now.
func (h *headerCommand) values() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	var values []string
	for _, c := range []*credential{h.printed, h.previous} {
		if c != nil {
			values = append(values, slices.Concat(slices.Collect(maps.Values(c.header))...)...)
		}
	}
	return values
}

// runHeaderCommand returns the headers that line prints. Its errors quote neither
// the command nor its output, which may both hold secrets.
func runHeaderCommand(ctx context.Context, line string) (http.Header, error) {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	output := &limitedBuffer{full: cancel}
	cmd := shellCommand(ctx, line)
	cmd.Stdout = output
	cmd.WaitDelay = time.Second // an agent that it has started may keep the output open
	err := cmd.Run()
	switch {
	case output.overflowed:
		return nil, fmt.Errorf("%w printed more than 64 KiB", ErrHeaderCommand)
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return nil, fmt.Errorf("%w did not end within %v", ErrHeaderCommand, commandTimeout)
	case err != nil && !errors.Is(err, exec.ErrWaitDelay):
		return nil, fmt.Errorf("%w failed (%s); run it in a terminal to see why", ErrHeaderCommand, err.Error())
	}
	return parseHeaders(output.data)
}

var errNoHeaders = fmt.Errorf(`%w must print "Name: value" lines, or a JSON object of strings such as {"Authorization": "Bearer ..."}`, ErrHeaderCommand)

func parseHeaders(output []byte) (http.Header, error) {
	printed, err := splitHeaders(output)
	if err != nil {
		return nil, err
	}
	header := http.Header{}
	for _, pair := range printed {
		name, value := strings.TrimSpace(pair.name), strings.TrimSpace(pair.value)
		if !wire.IsHeaderName(name) {
			return nil, fmt.Errorf("%w printed a name that no header can have", ErrHeaderCommand)
		}
		err := wire.CheckHeaderText(value)
		if err != nil {
			return nil, fmt.Errorf("%w printed a bad %s: %w", ErrHeaderCommand, name, err)
		}
		header.Set(name, value)
	}
	return header, nil
}

type headerPair struct{ name, value string }

// splitHeaders reads a JSON object, or else lines.
func splitHeaders(output []byte) (pairs []headerPair, _ error) {
	output = bytes.TrimSpace(bytes.TrimPrefix(output, []byte("\ufeff")))
	if bytes.HasPrefix(output, []byte("{")) {
		var object map[string]string
		if json.Unmarshal(output, &object) != nil {
			return nil, errNoHeaders
		}
		for name, value := range object {
			pairs = append(pairs, headerPair{name, value})
		}
		return pairs, nil
	}
	for _, line := range wire.HeaderLines(string(output)) {
		name, value, found := strings.Cut(line, ":")
		if !found {
			return nil, errNoHeaders
		}
		pairs = append(pairs, headerPair{name, value})
	}
	if pairs == nil {
		return nil, errNoHeaders
	}
	return pairs, nil
}

// A limitedBuffer takes up to maxCommandOutput bytes, and calls full if there are more.
type limitedBuffer struct {
	data       []byte
	overflowed bool
	full       func()
}

func (b *limitedBuffer) Write(p []byte) (int, error) {
	if len(b.data)+len(p) > maxCommandOutput {
		b.overflowed = true
		b.full()
		return 0, bytes.ErrTooLarge
	}
	b.data = append(b.data, p...)
	return len(p), nil
}
