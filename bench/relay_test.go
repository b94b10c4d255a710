package bench

import (
	"net"
	"sync/atomic"
	"testing"
	"time"
)

const roundTrip = 20 * time.Millisecond

// A relay passes TCP connections on loopback to a server, as slowly as a network
// with that round trip would. It limits no bandwidth and loses nothing.
type relay struct {
	net.Listener
	server      string
	connections atomic.Int64 // accepted so far
}

func startRelay(b *testing.B, server string) *relay {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = listener.Close() })
	r := &relay{Listener: listener, server: server}
	go r.accept()
	return r
}

func (r *relay) accept() {
	for {
		client, err := r.Accept()
		if err != nil {
			return
		}
		r.connections.Add(1)
		go r.serve(client)
	}
}

func (r *relay) serve(client net.Conn) {
	time.Sleep(roundTrip) // TCP's handshake, which takes no time on loopback
	server, err := net.Dial("tcp", r.server)
	if err != nil {
		_ = client.Close()
		return
	}
	go copyDelayed(server, client)
	copyDelayed(client, server)
}

// A packet is the bytes of one read, on their way.
type packet struct {
	data    []byte
	arrival time.Time
}

// copyDelayed writes what it reads half a round trip later, and then closes dst.
// It goes on reading meanwhile, so that the delays of several writes do not add up.
func copyDelayed(dst, src net.Conn) {
	packets := make(chan packet, 64)
	go func() {
		defer close(packets)
		for {
			data := make([]byte, 4<<10)
			n, err := src.Read(data)
			if err != nil {
				return
			}
			packets <- packet{data[:n], time.Now().Add(roundTrip / 2)}
		}
	}()
	for p := range packets {
		time.Sleep(time.Until(p.arrival))
		_, _ = dst.Write(p.data) // if dst has gone, the other direction closes src
	}
	_ = dst.Close()
}
