package wire

import (
	"bytes"
	"io"
	"net/http"
	"time"
)

// A refusal is read no further than this, and for no longer.
const (
	MaxRefusal  = 64 << 10
	refusalTime = time.Second
)

// PeekRefusal returns the start of the body of resp, which has an error status, and whether
// that is all of it. It puts that start in the body's place, which then needs no connection.
// If some is missing, the body ends in an error, so that nobody takes it for whole.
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
