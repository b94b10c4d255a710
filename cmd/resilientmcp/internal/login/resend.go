package login

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
)

// This file holds the rule for sending a request again after a 401.

const (
	// maxSends allows for the token at hand, one that another process has stored
	// since and that has ended too, and a fresh one.
	maxSends = 3

	maxRefusal     = 64 << 10
	refusalTimeout = 2 * time.Second
)

// A credential is what says who sends a request.
type credential struct {
	header http.Header
	login  *record // whose token it is, if it is one

	// renew returns the credential that follows, or errDead. It is nil for one that has just been renewed.
	renew func(context.Context) (*credential, error)
}

// sendAs sends req with c. A 401 has c renewed, and req is then sent again if it
// cannot have run, or may run twice. Otherwise the caller gets the 401.
func sendAs(c *credential, req *http.Request, send func(*http.Request, *record) (*http.Response, error)) (*http.Response, error) {
	body, err := readBody(req)
	if err != nil {
		return nil, err
	}
	for sends := 1; ; sends++ {
		resp, err := send(c.applyTo(req, body), c.login)
		if err != nil || resp.StatusCode != http.StatusUnauthorized || c.renew == nil || sends == maxSends {
			return resp, err
		}
		resend := mayResend(body, resp)
		c, err = c.renew(req.Context())
		if !resend || errors.Is(err, errDead) {
			return resp, nil
		}
		resp.Body.Close()
		if err != nil {
			return nil, &fault.NotSentError{Err: err}
		}
	}
}

// applyTo returns a copy of req with c's headers. It gets no GetBody that req
// lacks, with which net/http would replay a tool call.
func (c *credential) applyTo(req *http.Request, body []byte) *http.Request {
	authorized := req.Clone(req.Context())
	maps.Copy(authorized.Header, c.header)
	if cookies := c.header["Cookie"]; cookies != nil {
		// The request's own may be a balancer's.
		authorized.Header.Set("Cookie", strings.Join(slices.Concat(req.Header["Cookie"], cookies), "; "))
	}
	if len(body) > 0 {
		authorized.Body = io.NopCloser(bytes.NewReader(body))
	} else if req.Body != nil {
		authorized.Body = http.NoBody
	}
	return authorized
}

// readBody reads and closes req's body.
func readBody(req *http.Request) ([]byte, error) {
	if req.Body == nil {
		return nil, nil
	}
	defer req.Body.Close()
	body := bytes.NewBuffer(make([]byte, 0, max(req.ContentLength, 0)+bytes.MinRead))
	_, err := body.ReadFrom(req.Body)
	return body.Bytes(), err
}

// notSent ends a request for which no credential could be had.
func notSent(req *http.Request, err error) error {
	if req.Body != nil {
		_ = req.Body.Close()
	}
	return &fault.NotSentError{Err: err}
}

// mayResend reports whether the request with that body may be sent again after resp, a 401.
func mayResend(body []byte, resp *http.Response) bool {
	if len(body) == 0 {
		return true
	}
	messages := gjson.ParseBytes(body).Array()
	isWrite := func(m gjson.Result) bool {
		isAnswer := !m.Get("method").Exists() && (m.Get("result").Exists() || m.Get("error").Exists())
		return !isAnswer && !mcp.IsRead(m.Get("method").Str)
	}
	if len(messages) > 0 && !slices.ContainsFunc(messages, isWrite) {
		return true
	}
	if resp.Header.Get(challengeHeader) == "" {
		return false
	}
	refusal, whole := peekBody(resp)
	if !whole && mcp.MediaType(resp.Header) != mcp.HTML {
		return false
	}
	return !holdsMessage(refusal, messages)
}

// peekBody returns the start of resp's body, which can still be read from its start.
func peekBody(resp *http.Response) (start []byte, whole bool) {
	body := resp.Body
	timer := time.AfterFunc(refusalTimeout, func() { _ = body.Close() })
	start, err := io.ReadAll(io.LimitReader(body, maxRefusal))
	inTime := timer.Stop()
	rest := io.Reader(body)
	if err != nil {
		rest = failingReader{io.ErrUnexpectedEOF}
	}
	resp.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(start), rest), body}
	return start, err == nil && inTime && len(start) < maxRefusal
}

type failingReader struct{ err error }

func (r failingReader) Read([]byte) (int, error) { return 0, r.err }

// These search text, since a refusal may be JSON, events, or either with other text around it.
var (
	idMember      = regexp.MustCompile(`(?i)"id"\s*:\s*("(?:[^"\\]|\\.)*"|[-+.\de]+)`)
	versionMember = regexp.MustCompile(`(?i)"jsonrpc"\s*:`)
	workMember    = regexp.MustCompile(`(?i)"(result|params)"\s*:`)
)

// holdsMessage reports whether a handler may have written refusal: it has the id of
// one of the sent messages, or a result or a message of the server's.
func holdsMessage(refusal []byte, sent []gjson.Result) bool {
	for _, match := range idMember.FindAllSubmatch(refusal, -1) {
		id := gjson.ParseBytes(match[1]).String() // some servers turn a number into a string
		if slices.ContainsFunc(sent, func(m gjson.Result) bool { return m.Get("id").Exists() && m.Get("id").String() == id }) {
			return true
		}
	}
	return versionMember.Match(refusal) && workMember.Match(refusal)
}
