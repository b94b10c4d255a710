package mcp

import (
	"bytes"
	"io"
	"net/http"
	"strconv"
	"strings"
)

// NewResponse returns a response of the transport's own making.
func NewResponse(req *http.Request, status int, h http.Header, body []byte) *http.Response {
	resp := &http.Response{
		Status: strings.TrimSpace(strconv.Itoa(status) + " " + http.StatusText(status)), StatusCode: status,
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header: h, Body: http.NoBody, ContentLength: int64(len(body)), Request: req,
	}
	if len(body) > 0 {
		resp.Body = io.NopCloser(bytes.NewReader(body))
	}
	return resp
}

// WithoutBody empties a response whose body is of no use to the client.
func WithoutBody(resp *http.Response) *http.Response {
	resp.Header.Del("Content-Length")
	resp.Body, resp.ContentLength = http.NoBody, 0
	return resp
}
