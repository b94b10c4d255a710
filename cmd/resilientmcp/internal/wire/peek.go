package wire

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"time"
)

// A refusal is read no further than this, and for no longer.
const (
	MaxRefusal  = 64 << 10
	refusalTime = time.Second
)

// RoundTrip sends req through base, so that closing the response's body cancels the request.
// Only that ends a Read of it: since Go 1.27, net/http drains a body that is closed.
func RoundTrip(base http.RoundTripper, req *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancel(req.Context())
	resp, err := base.RoundTrip(req.WithContext(ctx))
	if err != nil {
		cancel()
		return nil, err
	}
	resp.Body = cancellingBody{resp.Body, cancel}
	return resp, nil
}

type cancellingBody struct {
	io.ReadCloser
	cancel context.CancelFunc
}

func (b cancellingBody) Close() error {
	b.cancel()
	return b.ReadCloser.Close()
}

// PeekRefusal returns the start of the body of resp, which has an error status and is from
// [RoundTrip], and whether that is all of it. It puts that start in the body's place, which then
// needs no connection. If some is missing, the body ends in an error, so that nobody takes it for whole.
func PeekRefusal(resp *http.Response) (start []byte, whole bool) {
	body := resp.Body
	timer := time.AfterFunc(refusalTime, func() { _ = body.Close() })
	start, err := io.ReadAll(io.LimitReader(body, MaxRefusal))
	inTime := timer.Stop()
	whole = err == nil && inTime && len(start) < MaxRefusal
	_ = body.Close()

	kept := io.Reader(bytes.NewReader(start))
	if !whole {
		kept = io.MultiReader(kept, missingRest{})
	}
	resp.Body = io.NopCloser(kept)
	return start, whole
}

type missingRest struct{}

func (missingRest) Read([]byte) (int, error) { return 0, io.ErrUnexpectedEOF }
