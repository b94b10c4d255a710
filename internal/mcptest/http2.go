package mcptest

import (
	"context"
	"encoding/binary"
	"go/version"
	"io"
	"net"
	"net/http"
	"runtime"
	"slices"
	"sync/atomic"
)

// From RFC 9113, sections 3.4, 4.1, 6 and 7.
const (
	prefaceSize     = 24
	frameHeaderSize = 9

	frameHeaders   = 1
	frameRSTStream = 3
	frameGoAway    = 7

	codeProtocolError = 1
	codeInternalError = 2
	codeRefusedStream = 7
)

const framesAhead = 1024

// HTTP2Transport is like Transport, but speaks HTTP/2, without TLS.
func (n *Network) HTTP2Transport() *http.Transport { return n.JoinHTTP2(new(http.Transport)) }

// JoinHTTP2 makes t speak HTTP/2 to the handler, without TLS, and returns it.
func (n *Network) JoinHTTP2(t *http.Transport) *http.Transport {
	ResetHTTP2Servers()
	t.Proxy, t.DialContext = nil, n.dialHTTP2
	t.Protocols = new(http.Protocols)
	t.Protocols.SetUnencryptedHTTP2(true)
	return t
}

// ResetHTTP2Servers must precede an HTTP/2 server that may follow one in a synctest bubble. In Go 1.25
// all such servers share a pool of channels, and the use of a bubble's channel elsewhere is fatal.
func ResetHTTP2Servers() {
	if version.Lang(runtime.Version()) == "go1.25" {
		runtime.GC()
		runtime.GC() // It takes two to empty a sync.Pool.
	}
}

// Silence makes the open HTTP/2 connections lose all that is sent on them, as a NAT
// does that has forgotten them. New connections work.
func (n *Network) Silence() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for r := range n.relays {
		r.silent.Store(true)
	}
}

func (n *Network) dialHTTP2(ctx context.Context, _, _ string) (net.Conn, error) {
	near, far := net.Pipe()
	r := &relay{client: far, greeted: make(chan struct{})}
	server, err := n.dial(ctx, r)
	if err != nil {
		return nil, err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.relays[r] = true
	go func() {
		r.run(server)
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.relays, r)
	}()
	return near, nil
}

// A relay passes an HTTP/2 connection on frame by frame, so that faults can send
// the frames that net/http's server has no API for.
type relay struct {
	client     net.Conn
	greeted    chan struct{} // closed once the client has the server's first frame
	silent     atomic.Bool
	lastStream atomic.Uint32 // the latest that the client opened
	resetCode  atomic.Uint32 // for the server's next reset, if not zero
}

// run returns when either side has closed the connection.
func (r *relay) run(server net.Conn) {
	defer server.Close()
	defer r.client.Close()
	go func() {
		defer r.client.Close()
		settings, err := readFrame(server)
		if err == nil {
			_, _ = r.client.Write(settings)
		}
		close(r.greeted)
		r.copyFrames(r.client, server, r.recodeReset)
	}()
	_, err := io.CopyN(server, r.client, prefaceSize)
	if err == nil {
		r.copyFrames(server, r.client, r.noteStream)
	}
}

// copyFrames reads ahead as a socket's buffer would. A pipe has none, so both ends
// could wait in a write for the other to read.
func (r *relay) copyFrames(dst io.Writer, src io.Reader, inspect func(frame []byte)) {
	frames := make(chan []byte, framesAhead)
	go func() {
		defer close(frames)
		for {
			frame, err := readFrame(src)
			if err != nil {
				return
			}
			frames <- frame
		}
	}()
	for frame := range frames {
		if !r.silent.Load() {
			inspect(frame)
			_, _ = dst.Write(frame) // If dst is closed, the copy the other way closes src.
		}
	}
}

func readFrame(src io.Reader) ([]byte, error) {
	header := make([]byte, frameHeaderSize)
	_, err := io.ReadFull(src, header)
	if err != nil {
		return nil, err
	}
	payload := make([]byte, binary.BigEndian.Uint32(header)>>8)
	_, err = io.ReadFull(src, payload)
	return slices.Concat(header, payload), err
}

func (r *relay) noteStream(frame []byte) {
	if frame[3] == frameHeaders {
		r.lastStream.Store(binary.BigEndian.Uint32(frame[5:]))
	}
}

// recodeReset changes the code of the reset that an aborted handler causes.
func (r *relay) recodeReset(frame []byte) {
	if frame[3] != frameRSTStream || binary.BigEndian.Uint32(frame[frameHeaderSize:]) != codeInternalError {
		return
	}
	code := r.resetCode.Swap(0)
	if code != 0 {
		binary.BigEndian.PutUint32(frame[frameHeaderSize:], code)
	}
}

// RefuseStream resets the request's stream with REFUSED_STREAM. Over HTTP/1 it is
// Drop. Like ProtocolError and TurnAway, it needs a [Network].
func RefuseStream(w http.ResponseWriter, r *Request) { reset(w, r, codeRefusedStream) }

// ProtocolError resets the request's stream with PROTOCOL_ERROR. Over HTTP/1 it is Drop.
func ProtocolError(w http.ResponseWriter, r *Request) { reset(w, r, codeProtocolError) }

func reset(w http.ResponseWriter, r *Request, code uint32) {
	if relay := r.conn().relay; relay != nil {
		relay.resetCode.Store(code)
	}
	Drop(w, r)
}

// TurnAway sends a graceful GOAWAY, which says that the request was not processed.
// The request must be the latest on an HTTP/2 connection.
func TurnAway(w http.ResponseWriter, r *Request) {
	relay := r.conn().relay
	<-relay.greeted
	lastProcessed := max(relay.lastStream.Load(), 2) - 2
	frame := []byte{0, 0, 8, frameGoAway, 0, 0, 0, 0, 0}
	frame = binary.BigEndian.AppendUint32(frame, lastProcessed)
	frame = binary.BigEndian.AppendUint32(frame, 0) // NO_ERROR
	_, _ = relay.client.Write(frame)
	Hang(w, r)
}
